--- Services whose code is a function, one for each name on the node.
local is_gone = require("skynet.runtime").is_gone
local skynet = require "skynet"

local service = {}

--- What `query` has found, by name.
---@type table<string, integer>
local found = {}

---@async
local function ask(...)
    return skynet.call(skynet.uniqueservice "service_provider", "lua", ...)
end

--- Starts `main(...)` as a service's main chunk, unless the name has a service already.
---@async
---@param name string
---@param main function it can have no upvalue but its globals
---@return integer handle
function service.new(name, main, ...)
    for i = 1, debug.getinfo(main, "u").nups do
        local upvalue = debug.getupvalue(main, i)
        if upvalue ~= "_ENV" then
            error(("the service '%s' cannot use the outer variable '%s'"):format(name, upvalue), 2)
        end
    end
    return ask("launch", name, string.dump(main), ...)
end

--- Waits until the name has a service. Does not yield again while that one lives.
---@async
---@param name string
---@return integer handle
function service.query(name)
    local handle = found[name]
    if not handle or is_gone(handle) then
        handle = ask("query", name)
        found[name] = handle
    end
    return handle
end

--- Kills the name's service, and tells whether it had one.
---@async
---@param name string
---@return boolean
function service.close(name)
    return ask("close", name)
end

return service
