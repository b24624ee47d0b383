--- skynet.uniqueservice and skynet.queryservice, which ask the node's ".service".
local skynet = require "skynet"

local unique = {}

---@async
---@param command string
---@param name string|true
---@return integer
local function ask(command, name, ...)
    if name == true then
        return assert(skynet.call(".service", "lua", "G" .. command, ...))
    end
    return assert(skynet.call(".service", "lua", command, name, ...))
end

---@async
function unique.uniqueservice(...)
    return ask("LAUNCH", ...)
end

---@async
function unique.queryservice(...)
    return ask("QUERY", ...)
end

return unique
