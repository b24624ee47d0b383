local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

kit.case("forks run in order once the parent blocks", function()
    local order, record = kit.journal()
    local running
    local thread = skynet.fork(function(...)
        running = coroutine.running()
        record(table.pack(...))
        skynet.fork(record, "nested")
    end, nil, "x", nil)
    skynet.fork(record, "second")
    record "parent"
    skynet.yield()
    test.eq(order, { "parent", { n = 3, [2] = "x" }, "second", "nested" })
    test.eq(running, thread)
end)

kit.case("wakeups run before forks and forks before messages", function()
    local order, record = kit.journal()
    skynet.dispatch("lua", function() record "message" end)
    for _, token in ipairs { "one", "two" } do
        skynet.fork(function()
            skynet.wait(token)
            record(token)
        end)
    end
    skynet.yield()
    skynet.send(skynet.self(), "lua")
    skynet.timeout(0, function() record "timeout" end)
    skynet.fork(record, "fork")
    skynet.wakeup "two"
    skynet.wakeup "one"
    record "waker"
    skynet.yield()
    test.eq(order, { "waker", "two", "one", "fork", "message", "timeout" })
end)

kit.case("sleep returns BREAK only when woken", function()
    test.eq(skynet.sleep(1), nil)
    local self = coroutine.running()
    skynet.fork(skynet.wakeup, self)
    test.eq(skynet.sleep(100000), "BREAK")
    local token = {}
    skynet.fork(function()
        test.ok(not skynet.wakeup(self), "a token replaces the coroutine as the key")
        skynet.wakeup(token)
    end)
    test.eq(skynet.sleep(100000, token), "BREAK")
end)

kit.case("wakeup of nobody is not remembered", function()
    test.ok(not skynet.wakeup "bell", "nobody waits yet")
    local waiter = test.async(skynet.wait, "bell")
    kit.settle()
    test.eq(waiter.done, false)
    test.eq(skynet.wakeup "bell", true)
    test.eq(waiter.done, false, "wakeup does not switch coroutines")
    test.eq(waiter:join(), nil)
    test.ok(not skynet.wakeup "bell", "nobody waits any more")
end)

kit.case("timers fire by deadline then in order of creation", function()
    local order, record
    repeat -- set them up again if the clock moved in the meantime
        local before = skynet.now()
        order, record = kit.journal()
        local note = record
        for _, timer in ipairs { { 15, "e" }, { 5, "a" }, { 10, "d" }, { 5, "b" }, { 5, "c" } } do
            skynet.timeout(timer[1], function() note(timer[2]) end)
        end
    until skynet.now() == before
    test.eventually(function() return #order == 5 end)
    test.eq(order, { "a", "b", "c", "d", "e" })
end)

kit.case("clocks use centiseconds seconds and nanoseconds", { real_time = true }, function()
    local now, hpc, time = skynet.now(), skynet.hpc(), skynet.time()
    test.eq({ math.type(now), math.type(hpc), math.type(skynet.starttime()) }, { "integer", "integer", "integer" })
    skynet.sleep(20)
    local ticks, nanoseconds = skynet.now() - now, skynet.hpc() - hpc
    test.ok(ticks >= 10 and ticks < 1000, "about 20 ticks passed")
    test.ok(nanoseconds > 2e7 and nanoseconds < 1e10, "about 2e8 ns passed")
    test.ok(skynet.time() > time, "time() advances")
    test.ok(math.abs(skynet.time() - os.time()) < 10, "time() is the wall clock")
    test.ok(math.abs(skynet.starttime() + skynet.now() / 100 - skynet.time()) < 10, "now() counts from starttime()")
end)

kit.case("killthread cancels forks and closes waiting coroutines", function()
    local order, record = kit.journal()
    local waiting = skynet.fork(function()
        local _ <close> = setmetatable({}, { __close = function() record "closed" end })
        skynet.wait "never"
        record "resumed"
    end)
    skynet.yield()
    skynet.fork(record, "before")
    local unstarted = skynet.fork(record, "cancelled")
    skynet.fork(record, "after")
    test.eq(skynet.killthread(unstarted), unstarted)
    test.eq(skynet.killthread(waiting), waiting)
    test.ok(not skynet.wakeup "never", "the token is forgotten")
    test.eq(skynet.killthread(waiting), nil)
    skynet.yield()
    test.eq(order, { "closed", "before", "after" })
end)

kit.case("select yields replies as they arrive", function()
    local probe = kit.probe()
    local requests = skynet.request { probe, "lua", "hold", "a", "slow", label = "a" }
    requests:add { probe, "lua", "hold", "b", "medium", nil, n = 6, label = "b" }
    requests { probe, "lua", "echo", "fast", 2, label = "c" }
    local replies, record = kit.journal()
    local release_next = { c = "b", b = "a" }
    for request, reply in requests:select() do
        record { request.label, reply }
        local key = release_next[request.label]
        if key then skynet.send(probe, "lua", "release", key) end
    end
    test.eq(replies, {
        { "c", { "fast", 2, n = 2 } },
        { "b", { "medium", n = 2 } },
        { "a", { "slow", n = 1 } },
    })
end)

kit.case("select ends at its timeout and drops late replies", function()
    local probe, strays = kit.probe(), 0
    skynet.dispatch_unknown_response(function() strays = strays + 1 end)
    for _ in skynet.request { probe, "lua", "hold", "late" }:select(3) do
        test.ok(false, "there is no reply to yield")
    end
    skynet.call(probe, "lua", "release", "late")
    test.eq(skynet.call(probe, "lua", "echo", "own reply"), "own reply")
    test.eq(strays, 0)
end)

kit.case("queue is a fair reentrant lock", function()
    local lock = require "skynet.queue" ()
    local order, record = kit.journal()
    local function section(name)
        record(name .. " in")
        skynet.yield()
        lock(function() skynet.yield() end)
        skynet.yield()
        record(name .. " out")
        return name, nil, 3
    end
    local a, b, c = test.async(lock, section, "a"), test.async(lock, section, "b"), test.async(lock, section, "c")
    test.eq({ c:join() }, { "c", nil, 3 })
    test.ok(a.done and b.done)
    test.eq(order, { "a in", "a out", "b in", "b out", "c in", "c out" })
end)

kit.case("a lock passes over a killed waiter, and on from one killed as its turn came", function()
    local lock, order, note = require "skynet.queue"(), kit.journal()
    local waiters = {}
    lock(function()
        for i = 1, 4 do
            waiters[i] = skynet.fork(lock, note, i)
        end
        skynet.yield()
        skynet.killthread(waiters[1])
    end)
    skynet.killthread(waiters[2])
    lock(note, "last")
    test.eq(order, { 3, 4, "last" })
end)

kit.case("an error in a coroutine of the program's own frees the lock", function()
    local lock, nested = require "skynet.queue"(), require "skynet.coroutine"
    local thread = nested.create(lock)
    test.eq({ nested.resume(thread, function()
        skynet.yield()
        error("spoilt", 0)
    end) }, { false, "spoilt" })
    test.eq({ nested.wrap(lock)(table.unpack, { 1, 2 }) }, { 1, 2 })
end)

kit.case("a killed coroutine closes those that blocked under it, and so frees their lock", function()
    local lock, nested = require "skynet.queue"(), require "skynet.coroutine"
    local holder = nested.create(lock)
    local outer = skynet.fork(nested.wrap(nested.resume), holder, skynet.wait)
    skynet.yield()
    test.eq(nested.status(holder), "blocked")
    skynet.killthread(outer)
    test.eq(nested.status(holder), "dead")
    test.eq(lock(tostring, 1), "1")
end)

test.case("resume and wrap pass values and errors as Lua's own do", function()
    local many = {}
    for i = 1, 300 do
        many[i] = i
    end
    local function echo(...)
        error(coroutine.yield(...), 0)
    end
    local thread = coroutine.create(echo)
    test.eq({ coroutine.resume(thread, table.unpack(many)) }, { true, table.unpack(many) })
    test.eq({ coroutine.resume(thread, many) }, { false, many })
    test.eq({ coroutine.resume(thread, 1, 2) }, { false, "cannot resume dead coroutine" })
    test.eq({ coroutine.resume(skynet.fork(type, 1), 1, 2) },
        { false, "cannot resume a coroutine that skynet is scheduling" })
    test.eq({ coroutine.wrap(function() return table.unpack(many) end)() }, many)
    local wrapped = coroutine.wrap(echo)
    test.eq({ wrapped(1, nil, 3) }, { 1, nil, 3 })
    test.raises("given", wrapped, "given")
    test.raises("dead coroutine", wrapped)
end)

test.case("coroutines of different services share no cache line", function()
    if test.build:find "address" or test.build:find "thread" then
        test.skip "sanitizers have their own allocator"
    end
    for _ = 1, 8 do
        local address = skynet.call(kit.handler(function()
            for _ = 1, 20 do coroutine.create(print) end -- the first may lie within the state's block
            skynet.retpack(tonumber(("%p"):format(coroutine.create(print))))
        end), "lua")
        test.eq(address % 64, string.packsize "T", "what Lua keeps before a coroutine")
    end
end)
