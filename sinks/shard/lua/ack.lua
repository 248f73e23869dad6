-- Removes videos from the queue of target ARGV[1] and class ARGV[2]. Their ids start at ARGV[5].
-- Does nothing unless ARGV[3] is the receipt of the queue's latest take. ARGV[4] is how many videos that held back.
local queue = ARGV[1] .. ':' .. ARGV[2]
if field('take:' .. queue) ~= ARGV[3] then return 0 end
change('SREM', 'work:' .. queue, -1, ARGV, 5, #ARGV)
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
