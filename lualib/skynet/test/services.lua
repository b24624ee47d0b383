--- Services made of a test's own functions. Each gets a file in a folder that comes first on
--- `luaservice`, so it is launched, named and pooled like any other.
local skynet = require "skynet"
local files = require "skynet.toolkit.files"
local ship = require "skynet.test.ship"

---@class skynet.test.Services
local services = {}

local PTYPE_MOCK = 250
-- The function lies in a file of its own, because the code cache keeps this one.
local LOADER = [[
local bytes = require("skynet.toolkit.files").read(%q)
return require("skynet.test.ship").unpack(bytes)(...)
]]

local spawned = 0
local mocks, handles = {}, {} -- by name
local knows_mock_protocol = false

--- Makes `chunk` the main chunk of the service `name`.
---@param name string
---@param chunk function
function services.service(name, chunk)
    local path = ("%s/services/%s"):format(skynet.getenv "test_home", name)
    files.write(path .. ".function", ship.pack(chunk))
    files.write(path .. ".lua", LOADER:format(path .. ".function"))
end

--- Starts a service with `start(...)` as its start function.
---@async
---@param start function
---@return integer handle
function services.spawn(start, ...)
    spawned = spawned + 1
    local name, arguments = ("spawned_%x_%d"):format(skynet.self(), spawned), table.pack(...)
    services.service(name, function()
        skynet.start(function()
            start(table.unpack(arguments, 1, arguments.n))
        end)
    end)
    return skynet.newservice(name)
end

local function run_command(commands, name, ...)
    local command = commands[name] or error("there is no command " .. tostring(name), 0)
    return command(...)
end

--- Starts a service that answers each "lua" request with `commands[name](...)`.
---@async
---@param commands table<any, function>
---@return integer handle
function services.server(commands)
    return services.spawn(function()
        skynet.dispatch("lua", function(_, _, ...)
            skynet.retpack(run_command(commands, ...))
        end)
    end)
end

local function answer_for_mock(_, _, name, ...)
    skynet.retpack(run_command(mocks[name], ...))
end

local function learn_mock_protocol()
    if not knows_mock_protocol then
        knows_mock_protocol = true
        skynet.register_protocol {
            name = "mock",
            id = PTYPE_MOCK,
            pack = skynet.pack,
            unpack = skynet.unpack,
            dispatch = answer_for_mock,
        }
    end
end

--- The main chunk of a service that passes its requests to the mock `name` in `owner`.
---@param owner integer
---@param name string
function services.stand_in(owner, name)
    learn_mock_protocol()
    skynet.start(function()
        skynet.dispatch("lua", function(_, _, ...)
            skynet.retpack(skynet.call(owner, "mock", name, ...))
        end)
    end)
end

--- Stands in for a service, under `name` and for `newservice(name)`. The commands run in the
--- caller's service, so they share its variables.
---@async
---@param name string
---@param commands table<any, function>
---@return integer handle
function services.mock(name, commands)
    require "skynet.manager"
    local owner, service = skynet.self(), name:gsub("^%.", "")
    mocks[name] = commands
    if handles[name] then
        return handles[name]
    end
    learn_mock_protocol()
    services.service(service, function()
        services.stand_in(owner, name)
    end)
    handles[name] = skynet.newservice(service)
    skynet.name(name, handles[name])
    return handles[name]
end

return services
