--- The "debug" protocol, which every Lua service answers.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

local debugging = {}

--- Each answers for itself, so that a program's own commands can do as they like.
---@type table<string, async fun(...)>
local commands = {}

---@type function?
local info

--- Sets what the INFO command answers with.
---@param f function
function debugging.info_func(f)
    info = f
end

---@type table<string, function>
local added = {}

--- Adds a command. Those that are built in cannot be replaced.
---@param name string
---@param command function
function debugging.reg_debugcmd(name, command)
    added[name] = command
end

---@async
---@param name string
function debugging.dispatch(_, _, name, ...)
    local command = commands[name] or added[name] or error("no debug command " .. tostring(name), 0)
    command(...)
end

function commands.PING()
    skynet.ret()
end

function commands.MEM()
    skynet.retpack(collectgarbage "count")
end

function commands.GC()
    local before_kib, began_ns = collectgarbage "count", skynet.hpc()
    runtime.free_idle_coroutines()
    collectgarbage()
    local seconds = (skynet.hpc() - began_ns) / 1e9
    skynet.error(("GC %.2f Kb -> %.2f Kb, cost %.2f sec"):format(
        before_kib, collectgarbage "count", seconds))
    skynet.ret()
end

function commands.STAT()
    skynet.retpack {
        task = runtime.wait_count(),
        mqlen = skynet.mqlen(),
        cpu = skynet.stat "cpu",
        message = skynet.stat "message",
    }
end

function commands.INFO(...)
    if info then
        skynet.retpack(info(...))
    else
        skynet.retpack(nil)
    end
end

function commands.TASK(session)
    local all = {}
    skynet.retpack(skynet.task(session or all) or not session and all or nil)
end

function commands.UNIQTASK()
    skynet.retpack(skynet.uniqtask())
end

function commands.KILLTASK(name)
    if skynet.killthread(name) then
        skynet.ret()
    else
        skynet.retpack "Not found"
    end
end

function commands.EXIT()
    skynet.exit()
end

function commands.TERM(address)
    skynet.term(address)
    skynet.ret()
end

function commands.SUPPORT(protocol)
    skynet.retpack(skynet.dispatch(protocol) ~= nil)
end

--- Never answered, so the call fails when the service ends.
function commands.LINK()
    skynet.response()
end

function commands.TRACELOG(protocol, flag)
    if type(protocol) ~= "string" then
        protocol, flag = "lua", protocol
    end
    skynet.traceproto(protocol, flag)
    skynet.ret()
end

---@async
function commands.RUN(source, filename, ...)
    local ok, lines = require "skynet.inject"(skynet, source, filename, table.pack(...))
    skynet.retpack(ok, table.concat(lines, "\n"))
end

--- For the node's inspector.
---@async
function commands.OPERATE(name, ...)
    skynet.retpack(require("skynet.operate.inside")[name](...))
end

---@async
function commands.SHUTDOWN()
    require("skynet.supervision").run_shutdown_hooks()
    skynet.ret()
end

return debugging
