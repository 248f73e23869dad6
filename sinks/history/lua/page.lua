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

-- A video is listed when its latest cell comes up. Marks that are older than its entry say nothing, so on a first page
-- only the videos with a later mark need more than one cell. The step doubles, to get past long runs of other cells.
local ids, cells, listed, marked, step = {}, {}, {}, {}, math.min(want, 1024)
while want > 0 and rank < size do
  local names = redis.call('ZREVRANGE', byTime, rank, rank + step - 1)
  for i, entry in ipairs(redis.call('HMGET', hash, unpack(names))) do
    local id, ending, restarted, completed = names[i], '', NONE, NONE
    local tail = mark(entry) ~= NONE and #id > 2 and string.sub(id, -2)
    if tail == RESTARTED or tail == COMPLETED then
      id, ending = string.sub(id, 1, -3), tail
      marked[id] = true
    end
    if want > 0 and not listed[id] then
      if marked[id] or ARGV[3] then
        local all = redis.call('HMGET', hash, id, id .. RESTARTED, id .. COMPLETED)
        entry, restarted, completed = all[1], mark(all[2]), mark(ARGV[2] == '1' and all[3])
      end
      entry = entry or NONE
      if latest(entry, restarted, completed) == ending then
        ids[#ids + 1], cells[#cells + 1], listed[id], want = id, entry .. restarted .. completed, true, want - 1
      end
    end
  end
  rank = rank + step
  step = math.min(2 * step, 1024)
end
return {redis.call('HGET', hash, '\255s'), table.concat(ids, '\255'), table.concat(cells)}
