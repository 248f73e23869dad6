-- Returns the shard's head, the rows and statistics of the ids that start at ARGV[2], and a number for each that says what is
-- queued for the target ARGV[1]: 2 if the row is (or the target has no queues yet), 1 if only statistics are, else 0.
if not readable() then return redis.error_reply('DAMAGED shard') end
local listed, pending = false, {}
for _, target in ipairs(targets()) do listed = listed or target == ARGV[1] end
for i = 2, #ARGV do pending[i - 1] = listed and 0 or 2 end
for _, class in ipairs(classes) do
  local level = (class == 'catalog' or class == 'fill') and 2 or 1
  for _, set in ipairs({'due:', 'work:'}) do
    local name, n = set .. ARGV[1] .. ':' .. class, 0
    if expected(name) > 0 then
      inPieces('SMISMEMBER', name, ARGV, 2, #ARGV, function(piece)
        for i = 1, #piece do pending[n + i] = math.max(pending[n + i], piece[i] * level) end
        n = n + #piece
      end)
    end
  end
end
return {field('head'), fetch('rows', ARGV, 2, #ARGV), fetchStats(ARGV, 2, #ARGV), pending}
