-- Finalizers and `__close` handlers, which run at moments that the program does not choose.
local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

local function on_collect(finalizer)
    setmetatable({}, { __gc = finalizer })
end

local function closer(handler)
    return setmetatable({}, { __close = handler })
end

for _, cause in ipairs { "coroutine", "traceback" } do
    kit.case("a finalizer knows its service while the runtime makes a " .. cause, function()
        local service = test.spawn(function()
            local handle = cause == "coroutine" and skynet.wait or error
            local ran, lost = 0, 0
            local function finalizer()
                ran, lost = ran + 1, lost + (pcall(skynet.self) and 0 or 1)
                on_collect(finalizer)
            end
            on_collect(finalizer)
            skynet.dispatch("lua", function(session)
                return session == 0 and handle() or skynet.retpack(ran > 0, lost)
            end)
        end)
        for _ = 1, 3000 do
            skynet.send(service, "lua")
        end
        test.eq({ skynet.call(service, "lua") }, { true, 0 })
    end)
end

local ONE_STATE = { config = { pooled = "*", pool_states = 1 } }

-- Has `finalizer` run as one service in the turn of another, which must come to no harm.
local function collect_for_neighbour(finalizer)
    local neighbour = test.spawn(function()
        collectgarbage()
        on_collect(finalizer)
    end)
    test.spawn(function()
        repeat until collectgarbage "step"
        repeat until collectgarbage "step"
    end)
    return neighbour
end

test.case("what a finalizer forks in a neighbour's turn runs with no further message", ONE_STATE, function()
    local probe = kit.probe()
    collect_for_neighbour(function()
        skynet.fork(skynet.send, probe, "lua", "note", "forked")
    end)
    kit.settle()
    test.eq(skynet.call(probe, "lua", "notes"), { "forked" })
end)

test.case("a finalizer that exits in a neighbour's turn ends its own service alone", ONE_STATE, function()
    local neighbour = collect_for_neighbour(function() skynet.exit() end)
    test.eq(kit.alive(neighbour), false)
end)

kit.case("an ending service has time to close and finalize", { real_time = true }, function()
    local probe = kit.probe()
    local service = test.spawn(function()
        local function slowly(note)
            return function()
                kit.burn(0.12)
                skynet.send(probe, "lua", "note", note)
            end
        end
        _G.kept = setmetatable({}, { __gc = slowly "finalized" })
        skynet.fork(function()
            local _ <close> = closer(slowly "closed")
            skynet.wait()
        end)
    end)
    test.ok(kit.alive(service))
    skynet.kill(service)
    test.eq(skynet.calltimeout(1000, probe, "lua", "notes", 2), { "closed", "finalized" })
end)

kit.case("an endless `__close` does not keep a service from ending", { real_time = true }, function()
    local service = kit.handler(function()
        local _ <close> = closer(function() kit.burn(100) end)
        skynet.exit()
    end)
    local heard
    skynet.watch(service, function() heard = true end)
    test.raises("exited", skynet.call, service, "lua")
    test.eventually(function() return heard end)
end)

test.case("a loop that is interrupted under pcall gives up its lock", { real_time = true }, function()
    local service = test.spawn(function()
        local lock = require "skynet.queue"()
        skynet.dispatch("lua", function(_, _, seconds)
            skynet.error "looping"
            skynet.retpack(pcall(lock, kit.burn, seconds))
        end)
    end)
    local job = test.async(pcall, skynet.call, service, "lua", 100)
    test.logged "looping"
    skynet.command("SIGNAL", skynet.address(service))
    test.contains(select(-1, job:join()), "interrupted")
    test.eq(skynet.calltimeout(1000, service, "lua", 0), true)
end)

kit.case("coroutine.close ends a fork, started or not, as killthread does", function()
    local seen, record = kit.journal()
    test.eq(coroutine.close(skynet.fork(record, "ran")), true)
    local waits = skynet.task()
    local sleeper = skynet.fork(function()
        local _ <close> = closer(function() record "closed" end)
        skynet.sleep(1)
        record "woke"
    end)
    skynet.yield()
    test.eq({ coroutine.close(sleeper), skynet.task() }, { true, waits })
    kit.settle()
    test.eq(seen, { "closed" })
    test.raises("cannot close a running", coroutine.close, coroutine.running())
end)

kit.case("coroutine.close on a handler fails its call", function()
    local service = test.spawn(function()
        skynet.dispatch("lua", function()
            skynet.fork(coroutine.close, (coroutine.running()))
            skynet.wait()
        end)
    end)
    test.raises("was killed", skynet.calltimeout, 100, service, "lua")
end)

local function meddle_with_finished_forks()
    local neighbour = kit.handler(function()
        skynet.sleep(10)
        skynet.retpack "slept"
    end)
    local finished, jobs = {}, {}
    for i = 1, 20 do
        finished[i] = skynet.fork(skynet.yield)
    end
    skynet.sleep(1)
    for i = 1, 10 do
        jobs[i] = test.async(skynet.call, neighbour, "lua")
    end
    local own = {}
    skynet.sleep(1)
    for _, thread in pairs((require("skynet.runtime").waits())) do
        own[thread] = true
    end
    for _, thread in ipairs(finished) do
        test.ok(own[thread] or not coroutine.resume(thread) and coroutine.close(thread))
    end
    for _, job in ipairs(jobs) do
        test.eq(job:join(), "slept")
    end
end

test.case("a coroutine that has passed to a neighbour cannot be closed or resumed", ONE_STATE, function()
    test.spawn(meddle_with_finished_forks)
end)
