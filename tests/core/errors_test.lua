-- How calls end when they get no reply, and what the caller is told.
local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

kit.case("the caller is told the target, the line and the cause", function()
    local probe = kit.probe()
    local expected = ("^call failed: probe %%(:%08x%%): .*probe.lua:%%d+: failing on request$")
    test.raises(expected:format(probe), skynet.call, probe, "lua", "fail")
    skynet.name(".bank", probe)
    test.raises("^call failed: %.bank %(:%x+%): ", skynet.call, ".bank", "lua", "fail")
    test.logged(("error in a request from :%08x"):format(skynet.self()))
end)

kit.case("an error object is described by its __tostring", function()
    local odd = kit.handler(function()
        error(setmetatable({}, { __tostring = function() return "code 7" end }))
    end)
    test.raises(": code 7$", skynet.call, odd, "lua")
end)

kit.case("a handler that returns without replying fails a call but not a gate's message", function()
    local mute = kit.handler(function() end)
    test.raises("returned without replying", skynet.call, mute, "lua")
    local errors = 0
    skynet.filter(function(type, ...)
        errors = errors + (type == skynet.PTYPE_ERROR and 1 or 0)
        return type, ...
    end, function() end)
    skynet.redirect(mute, skynet.self(), "lua", 77, skynet.pack())
    test.logged "Maybe forgot response session 77"
    skynet.call(mute, "debug", "PING")
    test.eq(errors, 0)
end)

kit.case("a call that is redirected to a dead service fails", function()
    local dead = kit.probe()
    skynet.kill(dead)
    local switch = kit.handler(function(session, source, later)
        skynet.ignoreret()
        local function pass()
            skynet.redirect(dead, source, "lua", session, skynet.pack())
        end
        return later and skynet.fork(pass) or pass()
    end)
    test.raises("no such service", skynet.call, switch, "lua", false)
    test.raises("no such service", skynet.call, switch, "lua", true)
end)

kit.case("a kill gives each accepted, deferred and queued call exactly one error", function()
    local victim = kit.handler(function(_, _, how)
        if how == "defer" then
            return skynet.response()
        elseif how == "kill" then
            require("skynet.manager").kill(skynet.self())
        end
        skynet.wait()
    end)
    local errors, jobs = 0, {}
    skynet.filter(function(type, ...)
        errors = errors + (type == skynet.PTYPE_ERROR and 1 or 0)
        return type, ...
    end, function() end)
    for i, how in ipairs { "wait", "defer", "kill", "queued", "queued" } do
        jobs[i] = test.async(skynet.call, victim, "lua", how)
    end
    for _, job in ipairs(jobs) do
        test.raises(job.join, job)
    end
    kit.settle()
    test.ok(errors >= 3 and errors <= 5, "those that were sent")
    test.match(select(2, pcall(jobs[1].join, jobs[1])), "was killed %(outcome unknown%)")
end)

kit.case("bad addresses, protocols and values are named", function()
    local probe = kit.probe()
    test.raises("invalid service address: nil", skynet.send, nil, "lua")
    test.raises("invalid service address: 0", skynet.call, 0, "lua")
    test.raises("^call to invalid address %.nobody: ", skynet.call, ".nobody", "lua")
    test.raises("no protocol lau", skynet.call, probe, "lau")
    test.raises("argument 2, field a.cb is a function", skynet.call, probe, "lua", "echo",
        { a = { cb = print } })
    test.eq(skynet.call(tostring(probe), "lua", "echo", 1), 1, "a handle given as a word")
    skynet.send(".nobody", "lua")
    test.logged "errors_test.lua:%d+: dropped a message for .nobody"
end)

kit.case("a message over max_message raises in its sender", { config = { max_message = 65536 } }, function()
    local probe, large = kit.probe(), ("x"):rep(70000)
    test.raises("max_message", skynet.send, probe, "lua", "note", large)
    test.raises("max_message", skynet.rawcall, probe, "lua", large)
    local wordy = kit.handler(function()
        skynet.retpack(("x"):rep(70000))
    end)
    test.raises("max_message", skynet.call, wordy, "lua")
end)

kit.case("calltimeout raises, drops the late reply and keeps nothing", function()
    local probe, strays = kit.probe(), 0
    skynet.dispatch_unknown_response(function() strays = strays + 1 end)
    local waits = skynet.task()
    test.raises("^call failed: probe .*: timed out %(outcome unknown%)", skynet.calltimeout, 5, probe,
        "lua", "hold", "key")
    test.eq(skynet.task(), waits)
    skynet.call(probe, "lua", "release", "key")
    test.eq(skynet.calltimeout(100000, probe, "lua", "echo", "in time"), "in time")
    test.eq({ strays, skynet.task() }, { 0, waits })
end)

test.case("many timeouts leave memory flat", function()
    local deaf = kit.handler(function() skynet.ignoreret() end)
    local function round()
        for _ = 1, 20 do
            local jobs = {}
            for i = 1, 500 do
                jobs[i] = test.async(pcall, skynet.calltimeout, 1, deaf, "lua")
            end
            for _, job in ipairs(jobs) do
                test.eq((job:join()), false)
            end
        end
        collectgarbage()
        return collectgarbage "count"
    end
    local before = round()
    test.ok(round() < before + 100)
end)

test.case("call_timeout applies to every call", { config = { call_timeout = 30 } }, function()
    local began = skynet.now()
    test.raises("timed out", skynet.call, kit.probe(), "lua", "hold", "key")
    test.ok(skynet.now() - began >= 3000)
end)

kit.case("a failed yield gives no coroutine another's reply", function()
    local probe = kit.probe()
    test.raises("C%-call boundary", table.sort, { 2, 1 }, function()
        return skynet.call(probe, "lua", "echo", "sorted")
    end)
    local plain = coroutine.create(skynet.call)
    coroutine.resume(plain, probe, "lua", "echo", "for the plain one")
    test.eq(skynet.call(probe, "lua", "echo", "mine"), "mine")
    test.logged "plain coroutine"
    test.match(select(2, coroutine.resume(plain)), "resumed while it was blocked")
end)

kit.case("exit cannot be caught where it cannot yield either", function()
    local probe = kit.probe()
    local stubborn = kit.handler(function(_, _, how)
        local ways = {
            sort = function() pcall(table.sort, { 2, 1 }, skynet.exit) end,
            nested = function() coroutine.wrap(function() pcall(skynet.exit) end)() end,
        }
        pcall(ways[how])
        skynet.send(probe, "lua", "note", "survived")
    end)
    test.raises("has exited", skynet.call, stubborn, "lua", "sort")
    local second = kit.handler(function()
        pcall(coroutine.resume, coroutine.create(skynet.exit))
        skynet.send(probe, "lua", "note", "survived")
    end)
    test.raises("has exited", skynet.call, second, "lua")
    test.eq(skynet.call(probe, "lua", "notes"), {})
end)

kit.case("exit closes blocked coroutines and runs finalizers", function()
    local probe = kit.probe()
    local leaver = test.spawn(function()
        local function note(what)
            return function() skynet.send(probe, "lua", "note", what) end
        end
        _G.kept = setmetatable({}, { __gc = note "finalized" })
        skynet.fork(function()
            local _ <close> = setmetatable({}, { __close = note "closed" })
            skynet.wait()
        end)
    end)
    skynet.send(leaver, "debug", "EXIT")
    test.eq(skynet.call(probe, "lua", "notes", 2), { "closed", "finalized" })
end)

kit.case("newservice names what went wrong", function()
    test.raises("no service 'absent' on luaservice", skynet.newservice, "absent")
    test.raises("cannot start inline.*in start", kit.launch, function()
        skynet.start(function() error "in start" end)
    end)
    test.raises("cannot block while the service is loading", kit.launch, function() skynet.sleep(1) end)
    test.ok(kit.launch(function() end))
    test.logged "inline_%S+ .*never called skynet.start"
end)

test.case("call_timeout covers skynet.request, and no watch", { config = { call_timeout = 1 } }, function()
    local probe, heard = kit.probe(), false
    skynet.watch(probe, function() heard = true end)
    local _, reply = skynet.request({ probe, "lua", "hold", "key" }):select(1000)()
    test.eq({ reply, heard }, { false, false })
end)
