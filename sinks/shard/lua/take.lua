-- Hands out up to ARGV[3] videos of the queue of target ARGV[1] and class ARGV[2]. ARGV[4] is random.
--
-- A queue is two sets. Changes join 'due'; a round moves all of it to 'work' and empties that. So a video
-- that changes while it is being written is due again, and a busy one cannot starve the others.
if field('phase') ~= 'whole' or not readable() then return {} end
local queue = ARGV[1] .. ':' .. ARGV[2]
local due, work = 'due:' .. queue, 'work:' .. queue
if expected(work) == 0 then
  local n = expected(due)
  if n == 0 or not intact(due, 'SCARD') then return {} end
  redis.call('RENAME', prefix .. due, prefix .. work)
  redis.call('HSET', meta, 'n:' .. work, n, 'n:' .. due, 0, 'began:' .. queue, field('version'))
end
local ids = redis.call('SRANDMEMBER', prefix .. work, ARGV[3])
-- What is read now includes any change since the round began.
change('SREM', due, -1, ids, 1, #ids)
if ARGV[2] == 'stats' then
  change('SREM', 'due:' .. ARGV[1] .. ':decay', -1, ids, 1, #ids)
end
-- The client sends this script again after a timeout, and the first copy may still run later. That copy
-- takes changes off 'due' and hands them to nobody. The receipt names the state of the shard that was
-- read, so such a copy voids the receipt of the videos that were read before those changes.
local receipt = ARGV[4] .. field('token')
redis.call('HSET', meta, 'take:' .. queue, receipt)
return {field('done:' .. queue), field('head'), fetch('rows', ids, 1, #ids), fetch('stats', ids, 1, #ids), ids, receipt}
