--- Runs the snax service that its argument names.
-- luacheck: globals SERVICE_NAME SERVICE_PATH
local skynet = require "skynet"
local profile = require "skynet.profile"
local read_interface = require "snax.interface"
local snax = require "skynet.snax"

local name = assert(..., "snaxd needs the name of a snax service")
local loader_file = skynet.getenv "snax_loader"
---@type snax.Method[], string?
local methods, template = read_interface(name, _ENV, loader_file and dofile(loader_file))

SERVICE_NAME = name
SERVICE_PATH = (template or ""):match "^[^?]*" .. name .. "/"
package.path = SERVICE_PATH .. "?.lua;" .. package.path

---@type table<string, { count: integer, time: number }>
local usage = {}
---@type "new"|"starting"|"running"
local phase = "new"

---@type table<string, async fun(body: function?, ...)>
local system = {}

---@async
function system.init(body, ...)
    assert(phase == "new", "init has run already")
    phase = "starting"
    local ok, err = xpcall(body or function() end, debug.traceback, ...)
    if not ok then
        skynet.fork(skynet.exit) -- nobody will learn this service's handle
        error(err, 0)
    end
    phase = "running"
    skynet.info_func(function() return usage end)
    skynet.retpack()
end

---@async
function system.exit(body, ...)
    assert(phase == "running", "init has not returned")
    if body then
        body(...)
    end
    skynet.retpack()
    skynet.exit()
end

---@async
function system.hotfix(_, ...)
    skynet.retpack(require "snax.hotfix"(methods, ...))
end

---@async
function system.profile()
    skynet.retpack(usage)
end

---@async
---@param method snax.Method
local function finish(method, ok, ...)
    local used = usage[method[3]] or { count = 0, time = 0 }
    usage[method[3]] = used
    used.count, used.time = used.count + 1, used.time + profile.stop()
    if not ok then
        error(..., 0)
    elseif method[2] == "response" then
        skynet.retpack(...)
    end
end

---@async
local function dispatch(_, _, id, ...)
    local method = methods[id] or error(("snax service %s has no method %s"):format(name, id))
    if method[2] == "system" then
        return system[method[3]](method[4], ...)
    end
    assert(phase == "running", "init has not returned")
    profile.start()
    finish(method, xpcall(method[4], debug.traceback, ...))
end

function snax.enablecluster()
    skynet.dispatch("lua", dispatch)
end

skynet.start(function() skynet.dispatch("snax", dispatch) end)
