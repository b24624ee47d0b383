local skynet = require "skynet"
require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

kit.case("local names resolve until their service is gone", function()
    local probe = kit.probe()
    test.eq(skynet.localname ".own", nil)
    skynet.call(probe, "lua", "register", ".own")
    skynet.name(".given", probe)
    test.eq({ skynet.localname ".own", (skynet.localname ".given") }, { probe, probe })
    test.eq((skynet.call(".given", "lua", "who")), probe)
    skynet.kill ".own"
    test.eq({ skynet.localname ".own", (skynet.localname ".given") }, {})
    test.raises(skynet.call, probe, "lua", "who")
    local successor = kit.probe()
    test.ok(successor ~= probe, "the handle is not reused at once")
    skynet.name(".own", successor)
    test.eq((skynet.call(".own", "lua", "who")), successor)
end)

kit.case("global names work on a lone node and keep early messages", function()
    local probe = kit.probe()
    skynet.send("LONE", "lua", "note", "early")
    local early_call = test.async(skynet.call, "LONE", "lua", "notes")
    kit.settle()
    test.eq(early_call.done, false)
    skynet.name("LONE", probe)
    test.eq(early_call:join(), { "early" })
    test.eq(require("skynet.harbor").queryname "LONE", probe)
end)

local function leaver_dispatch(_, _, probe)
    local function note(what) skynet.send(probe, "lua", "note", what) end
    skynet.fork(note, "fork")
    skynet.timeout(0, function() note "timer" end)
    note "before"
    pcall(skynet.exit)
    note "after"
end

kit.case("exit never returns and drops forks and timers", function()
    local probe = kit.probe()
    test.raises(skynet.call, kit.handler(leaver_dispatch), "lua", probe)
    kit.settle()
    test.eq(skynet.call(probe, "lua", "notes"), { "before" })
end)

kit.case("monitor hears of exited and killed services", function()
    local monitor = skynet.monitor "undertaker"
    local exited, killed, spared = kit.probe(), kit.probe(), kit.probe()
    skynet.send(exited, "lua", "exit")
    skynet.kill(killed)
    test.eventually(function() return skynet.call(monitor, "lua", "is_gone", exited) end)
    test.eventually(function() return skynet.call(monitor, "lua", "is_gone", killed) end)
    test.eq(skynet.call(monitor, "lua", "is_gone", spared), nil)
end)
