-- Returns the shard's token, and whether each of its keys has the expected size. If ARGV[1] is '1', it also
-- returns the head and the sequence ids, which are stored in the field 'labels'.
local function state()
  local names, counters = {'rows', 'stats', 'closed', 'wake'}, {'HLEN', 'HLEN', 'HLEN', 'ZCARD'}
  for _, target in ipairs(targets()) do
    for _, class in ipairs(classes) do
      names[#names + 1] = 'due:' .. target .. ':' .. class
      names[#names + 1] = 'work:' .. target .. ':' .. class
    end
  end
  local fields, empty = {}, {}
  for i, name in ipairs(names) do fields[i] = 'n:' .. name end
  local sizes = redis.call('HMGET', meta, unpack(fields))
  for i, name in ipairs(names) do
    local size = tonumber(sizes[i] or 0)
    if size == 0 then
      empty[#empty + 1] = prefix .. name
    elseif redis.pcall(counters[i] or 'SCARD', prefix .. name) ~= size then
      return 'damaged'
    end
  end
  if #empty > 0 and redis.call('EXISTS', unpack(empty)) > 0 then return 'damaged' end
  return 'intact'
end
local reply = {field('token'), state(), '', ''}
if ARGV[1] == '1' then reply[3], reply[4] = field('head'), field('labels') end
return reply
