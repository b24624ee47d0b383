--- Services written as a list of functions: `accept.NAME` takes posts, and `response.NAME` answers
--- requests.
local skynet = require "skynet"
local read_interface = require "snax.interface"

skynet.register_protocol {
    name = "snax",
    id = skynet.PTYPE_SNAX,
    pack = skynet.pack,
    unpack = skynet.unpack,
}

--- The number of each method, by group and name.
---@class snax.Interface
---@field name string
---@field accept table<string, integer>
---@field response table<string, integer>
---@field system table<string, integer>

---@class snax.Service
---@field handle integer
---@field type string the service's name
---@field post table<string, async fun(...)>
---@field req table<string, async fun(...): ...>

---@class skynet.snax
---@field enablecluster fun() in a snax service: lets it be reached through `cluster.snax`
local snax = {}

---@type table<string, snax.Interface>
local interfaces = {}
---@type table<integer, snax.Service>
local bound = setmetatable({}, { __mode = "v" })

local PURE_GLOBALS = "math string table utf8 ipairs pairs next setmetatable tonumber tostring type"

local Service = {
    __tostring = function(service) return ("[%s:%x]"):format(service.type, service.handle) end,
}

--- A caller runs a service's file only to learn the names in it, so it gets nothing with effects.
---@async
---@return table
local function reading_globals()
    local module = skynet.getenv "snax_interface_g"
    if module then
        return (require(module))
    end
    local globals = { require = function() end }
    for name in PURE_GLOBALS:gmatch "%S+" do
        globals[name] = _G[name]
    end
    return globals
end

---@async
---@param name string
---@return snax.Interface
function snax.interface(name)
    if not interfaces[name] then
        local interface = { name = name, accept = {}, response = {}, system = {} }
        for id, method in ipairs((read_interface(name, reading_globals()))) do
            interface[method[2]][method[3]] = id
        end
        interfaces[name] = interface
    end
    return interfaces[name]
end

---@async
local function post(...)
    skynet.send(...)
end

--- A table with a function for each method of a group, made at its first use.
---@param interface snax.Interface
---@param group "accept"|"response"
---@param handle integer
---@param deliver function
local function stubs(interface, group, handle, deliver)
    return setmetatable({}, {
        __index = function(made, name)
            local id = interface[group][name]
            if not id then
                error(("snax service %s has no %s.%s"):format(interface.name, group, name), 2)
            end
            made[name] = function(...) return deliver(handle, "snax", id, ...) end
            return made[name]
        end,
    })
end

---@async
---@param handle integer
---@param name string
---@return snax.Service
function snax.bind(handle, name)
    local interface = snax.interface(name)
    local service = bound[handle]
    if service and service.type ~= name then
        error(("%s is not a %s"):format(service, name), 2)
    end
    service = service
        or setmetatable({
            handle = handle,
            type = name,
            post = stubs(interface, "accept", handle, post),
            req = stubs(interface, "response", handle, skynet.call),
        }, Service)
    bound[handle] = service
    return service
end

---@async
---@param handle integer
---@param name string
---@param method string
local function call_system(handle, name, method, ...)
    return skynet.call(handle, "snax", snax.interface(name).system[method], ...)
end

--- Starts a service, and returns its handle once its `init(...)` has returned.
---@async
---@param name string
---@return integer
function snax.rawnewservice(name, ...)
    snax.interface(name) -- a file that cannot be read starts nothing
    local handle = skynet.newservice("snaxd", name) --[[@as integer]]
    call_system(handle, name, "init", ...)
    return handle
end

---@async
---@param name string
---@return snax.Service
function snax.newservice(name, ...)
    return snax.bind(snax.rawnewservice(name, ...), name)
end

--- This node's one service of that name, started if need be.
---@async
---@param name string
---@return snax.Service
function snax.uniqueservice(name, ...)
    return snax.bind(skynet.uniqueservice("snaxd", name, ...), name)
end

--- The mesh's one service of that name, started if need be.
---@async
---@param name string
---@return snax.Service
function snax.globalservice(name, ...)
    return snax.bind(skynet.uniqueservice(true, "snaxd", name, ...), name)
end

--- Waits for `snax.uniqueservice(name)`.
---@async
---@param name string
---@return snax.Service
function snax.queryservice(name)
    return snax.bind(skynet.queryservice("snaxd", name), name)
end

--- Waits for `snax.globalservice(name)`.
---@async
---@param name string
---@return snax.Service
function snax.queryglobal(name)
    return snax.bind(skynet.queryservice(true, "snaxd", name), name)
end

---@async
---@return snax.Service
function snax.self()
    return snax.bind(skynet.self(), SERVICE_NAME)
end

--- Runs the service's `exit(...)`, and ends it.
---@async
---@param service snax.Service
function snax.kill(service, ...)
    call_system(service.handle, service.type, "exit", ...)
end

---@async
function snax.exit(...)
    snax.kill(snax.self(), ...)
end

--- Applies a patch, and returns the results of its `hotfix(...)`.
---@async
---@param service snax.Service
---@param source string
---@return any ...
function snax.hotfix(service, source, ...)
    local results = table.pack(call_system(service.handle, service.type, "hotfix", source, ...))
    if not results[1] then
        error(results[2], 2)
    end
    return table.unpack(results, 2, results.n)
end

--- How often each method has run, and for how many CPU seconds.
---@async
---@param service snax.Service
---@return table<string, { count: integer, time: number }>
function snax.profile_info(service)
    return call_system(service.handle, service.type, "profile")
end

---@async
---@param format string
function snax.printf(format, ...)
    skynet.error(format:format(...))
end

return snax
