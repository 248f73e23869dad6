-- Shared by every script. KEYS[1] is the shard's meta hash; its other keys have the same hash tag.
--
-- The meta hash keeps the expected size of each other key but 'indexed' under 'n:<name>'. That number changes only by how many
-- members a command added or removed, so once a key is evicted or deleted, its real size never matches again.
-- Offsets pass through as text: Lua's numbers are doubles.
--
-- Three stored names differ from the Go code's: the phase 'whole' is Ready, the field 'labels' holds the
-- sequence ids, and the key 'wake' is the sorted set of each video's next expiry.
local meta = KEYS[1]
local prefix = string.sub(meta, 1, -5)
local classes = {'catalog', 'stats', 'decay', 'fill'}

-- While a Cluster migrates the shard's slot, some keys may be on the other node. They would look lost, and
-- a write would fail halfway. During a migration, both nodes refuse a command that names meta together with
-- a key that does not exist. This probe is such a command, so it detects a migration before anything is changed.
local probe = redis.pcall('EXISTS', meta, prefix .. 'absent')
if type(probe) == 'table' and (string.find(probe.err, 'non local key') or string.find(probe.err, 'rehashing')) then
  return redis.error_reply('MIGRATING the hash slot of ' .. meta .. ' is moving to another node. ' ..
    'If no reshard is running, finish the move with redis-cli --cluster fix')
end

local function field(name)
  return redis.call('HGET', meta, name) or ''
end

local function expected(name)
  return tonumber(redis.call('HGET', meta, 'n:' .. name) or 0)
end

local function intact(name, counter)
  return redis.pcall(counter, prefix .. name) == expected(name)
end

local function readable()
  return intact('rows', 'HLEN') and intact('stats', 'HLEN')
end

local function targets()
  local list = {}
  for target in string.gmatch(field('targets'), '%S+') do list[#list + 1] = target end
  return list
end

-- Lua's unpack holds only a few thousand values, so long lists go in pieces.
local function inPieces(command, name, list, first, last, each)
  for i = first, last, 1000 do
    local reply = redis.call(command, prefix .. name, unpack(list, i, math.min(i + 999, last)))
    if each then each(reply) end
  end
end

-- change runs a command that adds (sign 1) or removes (sign -1) members, and tracks the size.
local function change(command, name, sign, list, first, last)
  local total = 0
  inPieces(command, name, list, first, last, function(n) total = total + n end)
  if total > 0 then redis.call('HINCRBY', meta, 'n:' .. name, sign * total) end
end

local function fetch(name, list, first, last)
  local values = {}
  inPieces('HMGET', name, list, first, last, function(piece)
    for i = 1, #piece do values[#values + 1] = piece[i] or '' end
  end)
  return values
end

-- fetchStats returns the statistics of some ids. If the shard has any closed hours, those of the same ids follow.
local function fetchStats(list, first, last)
  local values = fetch('stats', list, first, last)
  if expected('closed') > 0 then
    for _, closed in ipairs(fetch('closed', list, first, last)) do values[#values + 1] = closed end
  end
  return values
end

local function deleteQueues(target)
  for _, class in ipairs(classes) do
    local queue = target .. ':' .. class
    redis.call('UNLINK', prefix .. 'due:' .. queue, prefix .. 'work:' .. queue)
    redis.call('HDEL', meta, 'n:due:' .. queue, 'n:work:' .. queue, 'began:' .. queue, 'done:' .. queue, 'take:' .. queue)
  end
  redis.call('HDEL', meta, 'cursor:' .. target, 'hurry:' .. target .. ':decay')
end
