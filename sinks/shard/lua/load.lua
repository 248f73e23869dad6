-- Returns the shard's token, and whether each of its keys has the expected size. If ARGV[1] is '1', it also
-- returns the head and the sequence ids, which are stored in the field 'labels'.
--
-- The embedded Redis's Lua gets `x = x and f() and g()` wrong when f gives false, so this returns early.
local function state()
  if not (readable() and intact('closed', 'HLEN') and intact('wake', 'ZCARD')) then return 'damaged' end
  for _, target in ipairs(targets()) do
    for _, class in ipairs(classes) do
      local queue = target .. ':' .. class
      if not (intact('due:' .. queue, 'SCARD') and intact('work:' .. queue, 'SCARD')) then return 'damaged' end
    end
  end
  return 'intact'
end
local reply = {field('token'), state(), '', ''}
if ARGV[1] == '1' then reply[3], reply[4] = field('head'), field('labels') end
return reply
