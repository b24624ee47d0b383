local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

kit.case("cancel frees a timer, once", function()
    local fired, record = kit.journal()
    local waits = skynet.task()
    local soon = skynet.timeout(0, function() record "soon" end)
    local later = skynet.timeout(10, function() record "later" end)
    local kept = skynet.timeout(20, function() record "kept" end)
    test.eq({ skynet.cancel(soon), skynet.cancel(later), skynet.cancel(later) }, { true, true, false })
    test.eq(skynet.task(), waits + 1)
    skynet.sleep(30)
    test.eq(fired, { "kept" })
    test.eq({ skynet.cancel(kept), skynet.cancel(nil) }, { false, false })
    local timer = skynet.timeout(10, error)
    test.eq(skynet.killthread(timer), timer)
end)

kit.case("fractions of a centisecond keep their order", function()
    local fired, record = kit.journal()
    for _, delay in ipairs { 1000.9, 0.1, 2000.5 } do
        skynet.timeout(delay, function() record(delay) end)
    end
    skynet.sleep(3000)
    test.eq(fired, { 0.1, 1000.9, 2000.5 })
end)

test.case("no timer fires early", { real_time = true }, function()
    for _, delay in ipairs { 0.1, 0.25, 1, 1.5 } do
        local began = skynet.hpc()
        skynet.sleep(delay)
        test.ok(skynet.hpc() - began >= delay * 1e7)
    end
end)

test.case("now never goes back, nor shows less than a sleep", { real_time = true }, function()
    test.service("sleeper", function()
        local own = require "skynet"
        own.start(function()
            own.dispatch("lua", function()
                own.sleep(1)
                own.retpack(own.now())
            end)
        end)
    end)
    local sleeper = skynet.newservice "sleeper"
    for _ = 1, 20 do
        local before = skynet.now()
        local there = skynet.call(sleeper, "lua")
        test.ok(before + 1 <= there and there <= skynet.now())
    end
end)

kit.case("a timer of 300 days waits for them", function()
    local day, fired_at = 24 * 3600 * 100, nil
    local began = skynet.now()
    skynet.timeout(300 * day, function() fired_at = skynet.now() end)
    skynet.timeout(math.maxinteger, error)
    skynet.sleep(299 * day)
    test.eq(fired_at, nil)
    skynet.sleep(2 * day)
    test.ok(fired_at - began >= 300 * day)
end)

kit.case("random timers, some cancelled, fire by deadline", function()
    math.randomseed(1)
    local fired, expected = {}, {}
    for i = 1, 5000 do
        local delay = math.random(20) * 10000
        local timer = skynet.timeout(delay, function() fired[#fired + 1] = delay + i end)
        if i % 3 == 0 then
            skynet.cancel(timer)
        else
            expected[#expected + 1] = delay + i
        end
    end
    table.sort(expected)
    skynet.sleep(300000)
    test.eq(fired, expected)
end)

kit.case("a waiter that is killed does not keep the queue", function()
    local lock = require "skynet.queue"()
    local order, record = kit.journal()
    local holder = skynet.fork(lock, skynet.wait, "never")
    local waiter = skynet.fork(lock, record, "killed")
    skynet.fork(lock, record, "last")
    skynet.yield()
    skynet.killthread(waiter)
    skynet.killthread(holder)
    test.raises("on purpose", lock, error, "on purpose")
    lock(record, "again")
    test.eq(order, { "last", "again" })
end)

kit.case("task shows what each coroutine waits for", function()
    local sleeper = skynet.fork(function() skynet.sleep(100000) end)
    skynet.trace_timeout(true)
    local timer = skynet.timeout(100000, print)
    skynet.yield()
    test.match(skynet.task(skynet.task(sleeper)), "timers_test.lua")
    test.match(skynet.task(timer), "^TIMER %d+%+100000")
    test.eq(skynet.task(1), "No session")
    test.ok(next(skynet.uniqtask()))
end)

kit.case("profile counts a coroutine's own running time", function()
    local profile = require "skynet.profile"
    local function burn(seconds)
        local stop = os.clock() + seconds
        repeat
        until os.clock() > stop
    end
    test.raises(profile.stop)
    profile.start()
    test.raises(profile.start)
    local others = test.async(function()
        profile.start()
        burn(0.05)
        return profile.stop()
    end):join()
    local own = profile.stop()
    test.ok(own > 0 and own < others)
end)

kit.case("a trace follows a request through services", function()
    local probe = kit.probe()
    skynet.trace "order"
    local tag = skynet.tracetag():gsub("%p", "%%%0")
    skynet.call(probe, "lua", "echo")
    for _, event in ipairs { "trace order", "call : @", "request", "response", "resume" } do
        test.logged("<TRACE " .. tag .. "> %d+ " .. event)
    end
end)
