-- Senders that outrun their receivers.
local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

test.defaults { real_time = true }

-- Well above where a sender is paused, and well below what each case sends.
local BOUND, COUNT = 10000, 60000

-- Counts numbered messages, slowly, and passes them on if it has a successor.
local function stage(successor, seconds_each)
    return test.spawn(function()
        local count, longest = 0, 0
        skynet.dispatch("lua", function(_, _, number)
            if number == "report" then
                return skynet.retpack(count, longest)
            end
            count, longest = count + 1, math.max(longest, skynet.mqlen())
            assert(number == count)
            kit.burn(seconds_each)
            return successor and skynet.send(successor, "lua", number)
        end)
    end)
end

local function expect_all_within_bound(service)
    local count, longest = skynet.call(service, "lua", "report")
    test.eq(count, COUNT)
    test.ok(longest < BOUND, "at most " .. longest .. " were queued")
end

kit.case("a tight loop is paused with no other coroutine run, and all arrives", function()
    local consumer, ran = stage(nil, 2e-6), false
    skynet.fork(function() ran = true end)
    skynet.timeout(0, function() ran = true end)
    for i = 1, COUNT do
        skynet.send(consumer, "lua", i)
    end
    test.eq(ran, false)
    expect_all_within_bound(consumer)
    test.logged(("May overload, message queue length = %%d+, of which %%d+ from .*:%08x"):format(skynet.self()))
end)

kit.case("a loop inside the program's own coroutines is paused, unseen by them", function()
    local consumer, ran = stage(nil, 2e-6), false
    skynet.fork(function() ran = true end)
    local halves = coroutine.create(function(first)
        for i = first, COUNT do
            test.eq(skynet.send(consumer, "lua", i), 0)
            if i == COUNT // 2 then
                test.eq(coroutine.yield "half", "go on")
            end
        end
        return "all"
    end)
    local relay = require("skynet.coroutine").wrap(function()
        return coroutine.wrap(function(...)
            return select(2, coroutine.resume(halves, ...))
        end)(1)
    end)
    test.eq({ relay() }, { "half" })
    test.eq({ coroutine.resume(halves, "go on") }, { true, "all" })
    test.eq(ran, false)
    expect_all_within_bound(consumer)
end)

kit.case("a coroutine that runs under a C function floods without a pause", function()
    local consumer = stage(nil, 2e-6)
    local flood = coroutine.wrap(function()
        for i = 1, COUNT do
            skynet.send(consumer, "lua", i)
        end
        return "done"
    end)
    test.eq(("x"):gsub("x", flood), "done")
    test.eq(skynet.call(consumer, "lua", "report"), COUNT)
end)

kit.case("pressure passes along a chain", function()
    local last = stage(nil, 3e-6)
    local middle = stage(last, 0)
    local first = stage(middle, 0)
    for i = 1, COUNT do
        skynet.send(first, "lua", i)
    end
    for _, service in ipairs { first, middle, last } do
        expect_all_within_bound(service)
    end
end)

kit.case("large messages count by their size", function()
    local consumer = test.spawn(function()
        local longest = 0
        skynet.dispatch("lua", function()
            longest = math.max(longest, skynet.mqlen())
            kit.burn(0.001)
            skynet.retpack(longest)
        end)
    end)
    local megabyte = ("x"):rep(1 << 20)
    for _ = 1, 100 do
        skynet.send(consumer, "lua", megabyte)
    end
    test.ok(skynet.call(consumer, "lua") <= 12)
end)

kit.case("services that flood each other in a ring all finish", function()
    local ring, jobs = {}, {}
    for i = 1, 3 do
        ring[i] = test.spawn(function()
            local count = 0
            skynet.dispatch("lua", function(_, _, target)
                count = count + (target and 0 or 1)
                for _ = 1, math.type(target) and COUNT or 0 do
                    skynet.send(target, "lua")
                end
                skynet.retpack(count)
            end)
        end)
    end
    for i, service in ipairs(ring) do
        jobs[i] = test.async(skynet.call, service, "lua", ring[i % 3 + 1])
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
    for _, service in ipairs(ring) do
        test.eq(skynet.call(service, "lua", "count"), COUNT)
    end
end)

kit.case("where send cannot yield it queues, and the payload in hand outlives a pause", function()
    local consumer = stage(nil, 1e-6)
    skynet.register_protocol { name = "raw", id = 99, unpack = function(...) return ... end }
    skynet.dispatch("raw", function(_, _, pointer, size)
        for i = 1, COUNT // 2 do
            skynet.send(consumer, "lua", i)
        end
        skynet.ret(skynet.tostring(pointer, size))
    end)
    test.eq(skynet.tostring(skynet.rawcall(skynet.self(), "raw", "still here")), "still here")
    coroutine.wrap(function()
        for i = COUNT // 2 + 1, COUNT do
            skynet.send(consumer, "lua", i)
        end
    end)()
    test.eq((skynet.call(consumer, "lua", "report")), COUNT)
end)

test.case("a stuck receiver holds a sender for a second, and then the hard limit raises",
    { config = { mailbox_limit = "2MiB" } }, function()
    local stuck = kit.handler(function() kit.burn(100) end)
    local sent = 0
    test.raises("send failed: .*too much is queued", function()
        while true do
            skynet.send(stuck, "lua")
            sent = sent + 1
        end
    end)
    test.ok(sent > BOUND and sent < 40000, sent .. " were sent")
    test.logged "has handled nothing for 1 s"
    require("skynet.manager").kill(stuck)
end)

kit.case("a paused sender can be killed, and is let go when its receiver ends", function()
    local manager = require "skynet.manager"
    local slow = kit.handler(function() kit.burn(0.001) end)
    local function flood()
        local flooder = kit.handler(function()
            while skynet.send(slow, "lua") do
                _G.sent = true
            end
            skynet.retpack "let go"
        end)
        return flooder, test.async(skynet.call, flooder, "lua")
    end
    local first, killed = flood()
    local _, released = flood()
    test.logged "May overload"
    manager.kill(first)
    test.raises("killed", killed.join, killed)
    manager.kill(slow)
    test.eq(released:join(), "let go")
end)
