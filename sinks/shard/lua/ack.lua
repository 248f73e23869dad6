-- Removes videos from the queue of target ARGV[1] and class ARGV[2]. Their ids start at ARGV[6].
-- Does nothing unless ARGV[3] is the receipt of the queue's latest take. ARGV[4] is how many videos that held back.
-- If ARGV[5] is 1, the ids are followed by their baselines. If it is 2, the shard's baselines are deleted.
local queue = ARGV[1] .. ':' .. ARGV[2]
if field('take:' .. queue) ~= ARGV[3] then return 0 end
local n = ARGV[5] == '1' and (#ARGV - 5) / 2 or #ARGV - 5
local last = 5 + n
-- This comes first, since a full Redis lets a script go on only if its first write needs no memory.
change('SREM', 'work:' .. queue, -1, ARGV, 6, last)
if ARGV[5] == '1' then
  local set, unset = {}, {}
  for i = 6, last do
    if ARGV[i + n] == '' then
      unset[#unset + 1] = ARGV[i]
    else
      set[#set + 1] = ARGV[i]
      set[#set + 1] = ARGV[i + n]
    end
  end
  inPieces('HSET', 'indexed', set, 1, #set)
  inPieces('HDEL', 'indexed', unset, 1, #unset)
elseif ARGV[5] == '2' then
  redis.call('UNLINK', prefix .. 'indexed')
end
if expected('work:' .. queue) == 0 then
  redis.call('HSET', meta, 'done:' .. queue, field('began:' .. queue))
elseif ARGV[4] ~= '0' then
  -- The round cannot end until those are handed out, so some videos of the next round join it rather than wait.
  local ids = redis.call('SRANDMEMBER', prefix .. 'due:' .. queue, 1000)
  change('SREM', 'due:' .. queue, -1, ids, 1, #ids)
  change('SADD', 'work:' .. queue, 1, ids, 1, #ids)
  -- They may include some that were just removed and have changed since. A second copy of this call must not remove them again.
  redis.call('HDEL', meta, 'take:' .. queue)
end
return 1
