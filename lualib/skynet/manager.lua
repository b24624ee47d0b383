--- Adds to `skynet` the functions that manage other services and names.
local runtime = require "skynet.runtime"

---@class skynet
local skynet = require "skynet"

skynet.command = runtime.command

--- Starts a service of any module, without waiting for its start function.
---@param ... string|number the module, then its arguments
---@return integer? handle
function skynet.launch(...)
    local line = table.concat({ ... }, " ")
    local handle, cause = runtime.launch(line)
    if not handle then
        skynet.error(("cannot launch '%s': %s"):format(line, cause))
    end
    return handle
end

--- Ends a service of this node. Its callers get errors.
---@param address skynet.Address
function skynet.kill(address)
    local target = skynet.address(tonumber(address) or address)
    if not target:find "^[.:]" then
        local entry = require("skynet.directory").get("name", target)
        target = skynet.address(entry and entry.owner or 0)
    end
    runtime.command("KILL", target)
end

--- Ends the process, without shutdown hooks. Sockets and the log are flushed.
function skynet.abort()
    runtime.command "ABORT"
end

--- Gives a service a name: a local one if it starts with a dot, else a global one. Never yields.
---@param name string
---@param handle integer
function skynet.name(name, handle)
    if type(name) ~= "string" or name == "" or name:find "^:" or tonumber(name) then
        error(("'%s' cannot be a name: it would be read as a handle"):format(name), 2)
    elseif not name:find "^%." then
        return require("skynet.harbor").globalname(name, handle)
    end
    local address = tonumber(handle) or tonumber(tostring(handle):match "^:(%x+)$" or "", 16)
    if not address then
        error(("cannot give the name '%s' to %s, which is no handle"):format(name, handle), 2)
    end
    local refusal = runtime.name(name, address)
    if refusal then
        skynet.error(refusal)
    end
end

--- Gives this service a name.
---@param name string
function skynet.register(name)
    skynet.name(name, skynet.self())
end

--- skynet.start for a service that passes messages on. One whose type is in `map` is dispatched as
--- the mapped type, and its payload is the program's to send on or to trash.
---@param map table<integer, integer>
---@param start function
function skynet.forward_type(map, start)
    runtime.forward(map)
    skynet.start(start)
end

--- skynet.start for a service whose messages all go through `filter` first.
---@param filter fun(type: integer, payload: lightuserdata, size: integer, session: integer,
---    source: integer): ...
---@param start function
function skynet.filter(filter, start)
    runtime.filter(filter)
    skynet.start(start)
end

--- Has a global unique service told of each end on this node, by a "client" message from it.
---@async
---@param name string
---@param only_query? boolean wait for the service instead of starting it
---@return integer handle
function skynet.monitor(name, only_query)
    local monitor = (only_query and skynet.queryservice or skynet.uniqueservice)(true, name)
    runtime.command("MONITOR", skynet.address(monitor))
    return monitor
end

return skynet
