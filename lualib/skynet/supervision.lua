--- skynet.watch, skynet.supervise and skynet.onshutdown.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

local supervision = {}

--- Calls `callback` once, when the service ends or its node is lost, or soon if that is past.
---@param address skynet.Address
---@param callback fun(address: skynet.Address, cause: string)
---@return integer id for skynet.cancel
function supervision.watch(address, callback)
    assert(type(callback) == "function", "skynet.watch needs a function")
    local function report(_, cause)
        callback(address, (tostring(cause):gsub("^call failed: ", "")))
    end
    local id, refusal = runtime.call_async(report, address, runtime.PTYPE_WATCH)
    return id or skynet.timeout(0, function()
        report(false, refusal)
    end)
end

---@class skynet.SuperviseOptions
---@field [1] string the service's name
---@field restarts? integer gives up at more restarts than this within `period`; 5 by default
---@field period? number centiseconds; 6000 by default
---@field backoff? number centiseconds before the first restart, doubled for each; 10 by default
---@field on_start? fun(handle: integer)
---@field on_give_up? fun(cause: string)

---@class skynet.Supervisor
---@field handle integer? the instance that is running
---@field restarts integer
---@field stopped boolean
---@field package pending integer? its watch or its timer
local Supervisor = {}
Supervisor.__index = Supervisor

--- Stops restarting. The instance that is running stays.
function Supervisor:stop()
    self.stopped = true
    skynet.cancel(self.pending)
end

local LONGEST_BACKOFF = 3000

--- Starts a service, and starts it again whenever it ends. A failure of the first start raises.
---@async
---@param what string|skynet.SuperviseOptions
---@param ... string|number the service's arguments
---@return integer? handle of the first instance
---@return skynet.Supervisor
function supervision.supervise(what, ...)
    local options = type(what) == "table" and what or { what }
    local name, arguments = options[1], table.pack(...)
    local supervisor = setmetatable({ restarts = 0, stopped = false }, Supervisor)
    local recent = {}
    ---@type fun(address: any, cause: any)
    local on_end

    ---@async
    local function start()
        local handle = skynet.newservice(name, table.unpack(arguments, 1, arguments.n))
        supervisor.handle = handle
        if not handle then
            return on_end(nil, "it exited while starting")
        elseif not supervisor.stopped then
            supervisor.pending = supervision.watch(handle, on_end)
        end
        if options.on_start then
            skynet.fork(options.on_start, handle)
        end
    end

    function on_end(_, cause)
        supervisor.handle = nil
        while recent[1] and recent[1] < skynet.now() - (options.period or 6000) do
            table.remove(recent, 1)
        end
        if supervisor.stopped then
            return
        elseif #recent >= (options.restarts or 5) then
            supervisor.stopped = true
            skynet.error(("giving up on %s after %d restarts: %s"):format(name, #recent, cause))
            if options.on_give_up then
                options.on_give_up(cause)
            end
            return
        end
        local delay = math.min((options.backoff or 10) * 2 ^ #recent, LONGEST_BACKOFF)
        recent[#recent + 1] = skynet.now()
        skynet.error(("restarting %s in %.2f s: %s"):format(name, delay / 100, cause))
        ---@async
        supervisor.pending = skynet.timeout(delay, function()
            supervisor.restarts = supervisor.restarts + 1
            local ok, failure = pcall(start)
            if not ok then
                on_end(nil, failure)
            end
        end)
    end

    start()
    return supervisor.handle, supervisor
end

---@type function[]
local shutdown_hooks = {}

--- Has `hook` run when the node stops in order. It may block.
---@param hook function
function supervision.onshutdown(hook)
    assert(type(hook) == "function", "skynet.onshutdown needs a function")
    if #shutdown_hooks == 0 then
        skynet.send(".launcher", "lua", "ONSHUTDOWN")
    end
    shutdown_hooks[#shutdown_hooks + 1] = hook
end

---@async
function supervision.run_shutdown_hooks()
    while #shutdown_hooks > 0 do
        local ok, failure = xpcall(table.remove(shutdown_hooks), debug.traceback)
        if not ok then
            skynet.error("a shutdown hook failed:", failure)
        end
    end
end

return supervision
