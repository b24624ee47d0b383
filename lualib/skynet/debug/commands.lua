--- The commands of the "debug" protocol that keep no state.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

---@type table<string, async fun(...)>
local commands = {}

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

---@async
function commands.SHUTDOWN()
    require("skynet.supervision").run_shutdown_hooks()
    skynet.ret()
end

return commands
