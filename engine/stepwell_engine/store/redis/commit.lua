#!lua flags=allow-oom
-- Run a list of commands if every expectation holds. Returns 1, or 0 having written nothing.
-- It is allowed on a full server, because only commits free memory.
--
-- ARGV: the expectations and the commands, as two lists in MessagePack. An expectation is a key,
--       a field, and its value: true for any, and false for none.
local expects, commands = cmsgpack.unpack(ARGV[1])
local call, try, result = redis.call, redis.pcall, 1

for _, expect in ipairs(expects) do
  local key, field, value = expect[1], expect[2], expect[3]
  if type(value) == 'string' then
    if call('HGET', key, field) ~= value then return 0 end
  elseif (call('HEXISTS', key, field) == 1) ~= value then
    return 0
  end
end

-- Lua has no rollback. If a command fails, the rest still run, so that one damaged key does not
-- leave the other executions in this commit half written.
for _, command in ipairs(commands) do
  local reply = try(unpack(command))
  if type(reply) == 'table' and reply.err then
    result = {err = reply.err .. ' (' .. command[2] .. ', in a script)'}
  end
end
return result
