-- Applies a batch if the shard's token is still ARGV[1]. ARGV[2] to ARGV[6] are the new token, head,
-- sequence ids ('' for unchanged), phase and version. Eleven lists follow, each preceded by its length: rows, closed hours,
-- closed hours to delete, next expiries, statistics to delete, the videos due in each of the four classes, fields of meta, and refills.
-- If there are statistics to store, KEYS[2] and KEYS[3] are the hashes 'staged' and 'stats', and staged.go tells the rest.
local token = field('token')
if token == ARGV[2] then return 1 end -- the client sent it again after a lost reply
if token ~= ARGV[1] then return redis.error_reply('STALE token') end
if not (readable() and intact('wake', 'ZCARD')) then return redis.error_reply('DAMAGED shard') end

local before = field('version')
redis.call('HSET', meta, 'token', ARGV[2], 'head', ARGV[3], 'phase', ARGV[5], 'version', ARGV[6])
if ARGV[4] ~= '' then redis.call('HSET', meta, 'labels', ARGV[4]) end

local at = 7
local function list()
  local first = at + 1
  at = first + tonumber(ARGV[at])
  return first, at - 1
end

change('HSET', 'rows', 1, ARGV, list())
change('HSET', 'closed', 1, ARGV, list())
change('HDEL', 'closed', -1, ARGV, list())
change('ZADD', 'wake', 1, ARGV, list())
local first, last = list()
change('HDEL', 'stats', -1, ARGV, first, last)
change('ZREM', 'wake', -1, ARGV, first, last)
inPieces('HDEL', 'indexed', ARGV, first, last)

local all = targets()
for class = 1, #classes do
  first, last = list()
  for _, target in ipairs(all) do
    local queue = target .. ':' .. classes[class]
    -- If the queue is empty, every earlier change is done. Recording that lets the status tell how long the new ones wait.
    if first <= last and expected('due:' .. queue) + expected('work:' .. queue) == 0 then
      redis.call('HSET', meta, 'done:' .. queue, before)
    end
    change('SADD', 'due:' .. queue, 1, ARGV, first, last)
  end
end

first, last = list()
for i = first, last, 2 do -- further fields of meta: the shows' episode lists and the count of videos
  if ARGV[i + 1] == '' then redis.call('HDEL', meta, ARGV[i]) else redis.call('HSET', meta, ARGV[i], ARGV[i + 1]) end
end

first, last = list()
while first <= last do -- each refill is a target, a count and that many ids
  local upto = first + 1 + tonumber(ARGV[first + 1])
  for _, target in ipairs(all) do
    if target == ARGV[first] then change('SADD', 'due:' .. target .. ':fill', 1, ARGV, first + 2, upto) end
  end
  first = upto + 1
end

if KEYS[2] then
  redis.call('UNLINK', KEYS[2])
  if expected('stats') > 0 then redis.call('RENAME', KEYS[3], KEYS[2]) end
  redis.call('HSET', meta, 'staging', 1)
end
return 1
