-- Reads the ARGV[1] videos that a user last did anything with, leaving out those whose entry was deleted. The mark Completed
-- counts only if ARGV[2] is 1. If a cursor is given, it starts after the time ARGV[3] and the id ARGV[4]. It only reads, so it
-- runs on replicas. Because this is the hot path, it does without prelude.lua, and returns three strings in place of a list
-- per video: the state, the ids, and for each video the cells of its entry and of its marks Restarted and Completed.
local hash, byTime, want = KEYS[1], KEYS[2], tonumber(ARGV[1])
local size = redis.call('ZCARD', byTime)
if size ~= redis.call('HLEN', hash) - 2 then return {} end

local rank = 0
if ARGV[3] then
  -- The cursor's own entry may have moved, so search by id among the entries that have the cursor's time.
  local function below(a, b)
    for i = 1, #b do
      local x, y = string.byte(a, i) or -1, string.byte(b, i)
      if x ~= y then return x < y end
    end
    return false
  end
  rank = redis.call('ZCOUNT', byTime, '(' .. ARGV[3], '+inf')
  local last = redis.call('ZCOUNT', byTime, ARGV[3], '+inf')
  while rank < last do
    local middle = math.floor((rank + last) / 2)
    if below(redis.call('ZREVRANGE', byTime, middle, middle)[1], ARGV[4]) then last = middle else rank = middle + 1 end
  end
end

local RESTARTED, COMPLETED, MARKER, NONE = '\0\1', '\0\2', '\255\255\255\255', string.rep('\0', 10)

local function time(cell)
  local a, b, c, d, e, f = string.byte(cell, 1, 6)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

-- A mark is a delete marker. Any other cell under such an id is the entry of a video whose id happens to end that way.
local function mark(cell)
  return cell and string.sub(cell, 7) == MARKER and cell or NONE
end

-- latest returns the ending of the id that has a video's latest cell, or nil if that is a delete. The entry wins a tie.
local function latest(entry, restarted, completed)
  local ending, at = string.sub(entry, 7) ~= MARKER and '' or nil, nil
  if restarted == NONE and completed == NONE or #entry ~= 10 then return ending end
  at = time(entry)
  if time(restarted) > at then ending, at = RESTARTED, time(restarted) end
  if time(completed) > at then ending = COMPLETED end
  return ending
end

-- A video is listed when its latest cell comes up. The step doubles, to get past long runs of other cells.
local ids, cells, step = {}, {}, math.min(want, 1024)
while want > 0 and rank < size do
  local names, endings, fields = redis.call('ZREVRANGE', byTime, rank, rank + step - 1), {}, {}
  for i, id in ipairs(names) do
    local ending = string.sub(id, -2)
    if #id > 2 and (ending == RESTARTED or ending == COMPLETED) then id = string.sub(id, 1, -3) else ending = '' end
    endings[i], fields[3 * i - 2], fields[3 * i - 1], fields[3 * i] = ending, id, id .. RESTARTED, id .. COMPLETED
  end
  local values = redis.call('HMGET', hash, unpack(fields))
  for i, ending in ipairs(endings) do
    local id, entry, restarted, completed = fields[3 * i - 2], values[3 * i - 2] or NONE, mark(values[3 * i - 1]), mark(values[3 * i])
    local own = ending ~= '' and values[3 * i - (ending == RESTARTED and 1 or 0)]
    if own and mark(own) == NONE then
      id, ending, entry = names[i], '', own
      restarted, completed = mark(redis.call('HGET', hash, id .. RESTARTED)), mark(redis.call('HGET', hash, id .. COMPLETED))
    end
    if ARGV[2] ~= '1' then completed = NONE end
    if want > 0 and latest(entry, restarted, completed) == ending then
      ids[#ids + 1], cells[#cells + 1], want = id, entry .. restarted .. completed, want - 1
    end
  end
  rank = rank + step
  step = math.min(2 * step, 1024)
end
return {redis.call('HGET', hash, '\255s'), table.concat(ids, '\255'), table.concat(cells)}
