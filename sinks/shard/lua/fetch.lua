-- Returns the shard's head, the rows of the ARGV[1] ids that follow, and the statistics under the remaining keys.
if not readable() then return redis.error_reply('DAMAGED shard') end
local last = 1 + tonumber(ARGV[1])
return {field('head'), fetch('rows', ARGV, 2, last), fetch('stats', ARGV, last + 1, #ARGV)}
