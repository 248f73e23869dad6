-- Asks for the decay queue of target ARGV[1] to be written at full speed, until it is done up to the version ARGV[2].
for _, target in ipairs(targets()) do
  if target == ARGV[1] then redis.call('HSET', meta, 'hurry:' .. target .. ':decay', ARGV[2]) end
end
return 1
