local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

local relay_commands = {
    pass = function(...) return skynet.call(...) end,
}

kit.case("a handler error reaches every caller up the chain", function()
    local probe, relay = kit.probe(), test.server(relay_commands)
    skynet.call(probe, "lua", "note", "state")
    test.raises(skynet.call, probe, "lua", "fail")
    test.raises(skynet.call, relay, "lua", "pass", probe, "lua", "fail")
    skynet.send(probe, "lua", "fail")
    test.eq(skynet.call(relay, "lua", "pass", probe, "lua", "notes"), { "state" })
end)

kit.case("call to a dead address raises but send does not", function()
    local probe = kit.probe()
    test.raises(skynet.call, probe, "lua", "exit")
    test.raises(skynet.call, probe, "lua", "echo")
    test.raises(skynet.call, ".nobody", "lua", "echo")
    test.ok(pcall(skynet.send, probe, "lua", "echo"))
    test.ok(pcall(skynet.send, ".nobody", "lua", "echo"))
end)

local function quitter_dispatch(_, _, how)
    if how == "wait" then skynet.wait() end
    if how == "defer" then return skynet.response() end
    if how == "exit" then skynet.exit() end
    skynet.retpack "answered"
end

kit.case("exit fails blocked deferred and still queued calls", function()
    local quitter, jobs = kit.handler(quitter_dispatch), {}
    for _, how in ipairs { "answer", "wait", "defer", "exit", "queued" } do
        jobs[how] = test.async(skynet.call, quitter, "lua", how)
    end
    test.eq(jobs.answer:join(), "answered")
    for _, how in ipairs { "wait", "defer", "exit", "queued" } do test.raises(jobs[how].join, jobs[how]) end
end)

kit.case("an error in a fork harms neither its parent nor other forks", function()
    local order, record = kit.journal()
    skynet.dispatch("lua", function()
        skynet.fork(error, "first fork")
        skynet.fork(record, "second fork")
        skynet.timeout(0, function() error { "timer" } end)
        skynet.yield()
        skynet.retpack "unharmed"
    end)
    test.eq(skynet.call(skynet.self(), "lua"), "unharmed")
    test.eq(order, { "second fork" })
end)
