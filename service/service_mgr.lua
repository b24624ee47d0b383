--- ".service": the node's unique services, and its part in those of the mesh.
---
--- A global one is an entry in the directory, which goes when the service does. The manager that
--- holds the name "SERVICE" starts them all: that of the standalone node, or under etcd the first
--- to need it.
local Once = require "skynet.once"
local directory = require "skynet.directory"
local runtime = require "skynet.runtime"
local skynet = require "skynet.manager"

local SPACE = "service"

local services = Once.new()
local commands = {}

--- The tokens of those that wait for each global one.
---@type table<string, table[]>
local queries = {}

---@param name string
---@param snax_name string?
---@return string
local function key_of(name, snax_name)
    assert(type(name) == "string", "a service's name must be a string")
    return name == "snaxd" and name .. "." .. snax_name or name
end

---@async
---@param name string
---@return integer?
local function start(name, ...)
    if name == "snaxd" then
        return require("skynet.snax").rawnewservice(...)
    end
    return skynet.newservice(name, ...)
end

---@param key string
---@return integer?
local function find_global(key)
    local entry = directory.get(SPACE, key)
    return entry and not runtime.is_gone(entry.owner) and entry.owner or nil
end

---@async
---@param key string
---@return integer?
local function start_global(key, ...)
    local handle = find_global(key) or start(...)
    if not handle then
        return nil
    end
    local ok, won, winner = pcall(directory.claim, SPACE, key, "", handle, true)
    if ok and won then
        return handle
    end
    skynet.kill(handle)
    return ok and winner and winner.owner or error(ok and "this node has left the mesh" or won, 0)
end

---@async
function commands.LAUNCH(name, ...)
    return services:get(key_of(name, ...), start, name, ...)
end

---@async
function commands.QUERY(name, ...)
    return services:get(key_of(name, ...))
end

--- For the manager that holds the name.
---@async
function commands.HOST(name, ...)
    local key = key_of(name, ...)
    local handle = find_global(key) or services:get("@" .. key, start_global, key, name, ...)
    -- The directory knows it from here on.
    services:forget("@" .. key, handle)
    return handle
end

---@async
function commands.GLAUNCH(name, ...)
    local handle = find_global(key_of(name, ...))
    if handle then
        return handle
    elseif not skynet.getenv "master" and not directory.get("name", "SERVICE") then
        directory.claim("name", "SERVICE", "", skynet.self())
    end
    return assert(skynet.call("SERVICE", "lua", "HOST", name, ...))
end

---@async
function commands.GQUERY(name, ...)
    local key = key_of(name, ...)
    while not find_global(key) do
        -- Not the coroutine, which may be serving another request by the time that it is woken.
        local token = {}
        queries[key] = queries[key] or {}
        table.insert(queries[key], token)
        if skynet.sleep(500, token) ~= "BREAK" and not find_global(key) then
            skynet.error(("still waiting for someone to start the global service '%s'"):format(key))
            skynet.wait(token)
        end
    end
    return find_global(key)
end

function commands.LIST()
    local list = services:list()
    for key, entry in pairs(directory.list(SPACE)) do
        list["@" .. key] = skynet.address(entry.owner)
    end
    for key, waiters in pairs(queries) do
        list["@" .. key] = list["@" .. key] or ("not started, %d waiting"):format(#waiters)
    end
    return list
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, name, ...)
        local ok, result = pcall(commands[name] or error("no command " .. tostring(name), 0), ...)
        if ok then
            skynet.retpack(result)
        else
            skynet.retpack(nil, result)
        end
    end)
    directory.watch(SPACE, function(entry)
        for _, waiter in ipairs(queries[entry.key] or {}) do
            skynet.wakeup(waiter)
        end
        queries[entry.key] = nil
    end)
    skynet.register ".service"
    if skynet.getenv "standalone" then
        skynet.register "SERVICE"
    end
end)
