-- Hands out the ids of up to ARGV[3] videos of the queue of target ARGV[1] and class ARGV[2]. ARGV[4] is random.
--
-- A queue is two sets. Changed videos are added to 'due'. When 'work' is empty, a new round begins: 'due' is
-- renamed to 'work', and videos are handed out from there. So a video that changes while it is being written
-- is due again, and one that changes all the time cannot starve the others.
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
-- The caller reads these videos after this, so a change since the round began needs no second write.
-- A full Redis lets a script go on only if its first write needs no memory, so this is sent even if nothing is due.
change('SREM', due, -1, ids, 1, #ids)
if ARGV[2] == 'stats' then
  change('SREM', 'due:' .. ARGV[1] .. ':decay', -1, ids, 1, #ids)
end
-- The client sends this script again after a timeout, and the first copy may still run later. That late copy
-- removes newer changes from 'due', and nobody reads its reply. So the receipt includes the shard's token: if
-- the shard has changed, the late copy replaces the receipt, ack.lua refuses the old one, and the videos stay queued.
local receipt = ARGV[4] .. field('token')
redis.call('HSET', meta, 'take:' .. queue, receipt)
return {ids, field('head'), field('done:' .. queue), receipt}
