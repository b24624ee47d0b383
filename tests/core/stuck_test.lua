-- Services that do not give their worker back.
local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

test.defaults { real_time = true }

local function looper()
    return kit.handler(function(_, _, how)
        if how == "loop" then
            while true do
                pcall(kit.burn, 100)
            end
        elseif how == "nested" then
            coroutine.wrap(kit.burn)(100)
        elseif how == "block" then
            test.write("blocking" .. skynet.self(), "")
            os.execute "sleep 1"
        end
        skynet.retpack(skynet.endless())
    end)
end

test.case("others are served while every worker loops or blocks", function()
    local probe, jobs = kit.probe(), {}
    for i, how in ipairs { "loop", "loop", "block", "block", "block" } do
        local stuck = looper()
        jobs[i] = test.async(skynet.call, stuck, "lua", how)
        jobs[i].stuck = stuck
    end
    for i = 1, 20 do
        skynet.sleep(0.5)
        test.eq(skynet.call(probe, "lua", "echo", i), i)
    end
    for i = 1, 2 do
        test.eq(jobs[i].done, false)
        skynet.kill(jobs[i].stuck)
        test.raises("was killed", jobs[i].join, jobs[i])
    end
    test.eq(jobs[3]:join(), false)
end)

test.case("what a looping service has woken runs elsewhere", function()
    local probe = kit.probe()
    local selfish = kit.handler(function()
        skynet.send(probe, "lua", "note", "before the loop")
        kit.burn(100)
    end)
    skynet.send(selfish, "lua")
    test.eq(skynet.call(probe, "lua", "notes", 1), { "before the loop" })
    skynet.kill(selfish)
end)

test.case("the log names a looping service and its line, and signal 0 ends the loop", function()
    local stuck = looper()
    local job = test.async(skynet.call, stuck, "lua", "loop")
    test.logged(("%%[:%08x%%] has been busy with one message"):format(stuck))
    test.logged "is running here.-kit.lua:%d+.-stuck_test.lua:%d+"
    skynet.command("SIGNAL", skynet.address(stuck))
    test.raises("interrupted", job.join, job)
    test.eq({ skynet.call(stuck, "lua"), (skynet.call(stuck, "lua")) }, { true, false })
end)

test.case("a loop in a coroutine, under the program's own hook, can be interrupted", function()
    local stuck = kit.handler(function()
        debug.sethook(function() end, "", 1000000)
        coroutine.wrap(kit.burn)(100)
    end)
    local job = test.async(skynet.call, stuck, "lua")
    test.eventually(function()
        skynet.command("SIGNAL", skynet.address(stuck))
        return job.done
    end)
    test.raises("interrupted", job.join, job)
    test.ok(kit.alive(stuck))
end)

test.case("a pair that never stops calling starves nobody", { config = { thread = 1 } }, function()
    local probe = kit.probe()
    local chatter = kit.handler(function()
        while true do
            skynet.call(probe, "lua", "echo")
        end
    end)
    skynet.send(chatter, "lua")
    for i = 1, 10 do
        skynet.sleep(0.1)
        test.eq(skynet.call(kit.probe(), "lua", "echo", i), i)
    end
    skynet.kill(chatter)
end)

test.case("virtual time stands while a spare worker goes on after its duty", { real_time = false }, function()
    local function compute(_, _, seconds)
        local stop = test.clock() + seconds
        repeat until test.clock() > stop
        skynet.retpack(true)
    end
    local first, second, third = kit.handler(compute), kit.handler(compute), kit.handler(compute)
    skynet.send(first, "lua", 0.1)
    skynet.send(second, "lua", 0.1)
    test.eq(skynet.calltimeout(1e6, third, "lua", 0.5), true)
end)

test.case("memlimit harms its own service alone", function()
    local hog = kit.launch(function()
        skynet.memlimit(1 << 20)
        local kept = {}
        kit.serve {
            hoard = function()
                while true do
                    kept = { kept, ("x"):rep(100) .. #kept }
                end
            end,
            drop = function() kept = {} end,
        }
    end)
    test.raises("not enough memory: memlimit is 1048576 bytes", skynet.call, hog, "lua", "hoard")
    test.eq(skynet.call(kit.probe(), "lua", "echo", 1), 1)
    skynet.kill(hog)
end)

-- At some heights of the stack, a `__close` needs it to grow.
test.case("a lock is given up at memlimit", function()
    local function try(_, _, height, in_coroutine)
        local lock, kept = require "skynet.queue"(), nil
        local function hoard()
            while true do
                kept = { kept }
            end
        end
        local function starve(...)
            skynet.memlimit(collectgarbage "count" * 1024 + 8192)
            pcall(lock, hoard)
            skynet.memlimit(1 << 30)
            return ...
        end
        local run = in_coroutine and coroutine.wrap(starve) or starve
        collectgarbage()
        run(table.unpack({}, 1, height))
        skynet.fork(lock, skynet.response(), true, "locked")
    end
    for i = 0, 100 do
        test.eq(skynet.calltimeout(1000, kit.handler(try), "lua", i // 2, i % 2 == 1), "locked")
    end
end)
