-- Ends the transaction that write.lua began, as staged.go explains. KEYS are meta, staged and stats. It runs without the prelude.
if redis.call('HDEL', KEYS[1], 'staging') == 0 then return redis.call('UNLINK', KEYS[2]) end
redis.call('RENAME', KEYS[2], KEYS[3])
return redis.call('HSET', KEYS[1], 'n:stats', redis.call('HLEN', KEYS[3]))
