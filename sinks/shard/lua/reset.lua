-- Empties the shard if its token is still ARGV[1]. ARGV[2] is the new token.
local token = field('token')
if token == ARGV[2] then return 1 end
if token ~= ARGV[1] then return redis.error_reply('STALE token') end
for _, target in ipairs(targets()) do deleteQueues(target) end
redis.call('UNLINK', meta, prefix .. 'rows', prefix .. 'stats', prefix .. 'closed', prefix .. 'wake', prefix .. 'indexed')
redis.call('HSET', meta, 'token', ARGV[2])
return 1
