local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

local function mute_dispatch() skynet.ret() end

kit.case("call keeps the count of arguments and results", function()
    local probe = kit.probe()
    test.eq(table.pack(skynet.call(probe, "lua", "echo", nil, 2, nil, nil)), { n = 4, [2] = 2 })
    test.eq(table.pack(skynet.call(probe, "lua", "echo")), { n = 0 })
    test.eq(table.pack(skynet.call(kit.handler(mute_dispatch), "lua", "ignored")), { n = 0 })
    test.eq({ skynet.call(probe, "lua", "echo", table.unpack(kit.range(2000))) }, kit.range(2000))
end)

kit.case("a short request arrives whole, whatever follows its first scalars", function()
    local seen
    skynet.dispatch("lua", function(_, _, ...)
        seen = { ... }
        skynet.ret()
    end)
    for count = 0, 70 do
        for _, last in ipairs { "text", { 1 } } do
            local values = kit.range(count)
            values[count + 1] = last
            skynet.call(skynet.self(), "lua", table.unpack(values))
            test.eq(seen, values)
        end
    end
end)

kit.case("context has session zero for send and is not inherited by forks", function()
    local seen, record = kit.journal()
    skynet.dispatch("lua", function(session, source)
        local context = { skynet.context() }
        local in_fork = test.async(skynet.context)
        record { session = session, source = source, context = context, fork = { in_fork:join() } }
        skynet.retpack()
    end)
    local self = skynet.self()
    skynet.send(self, "lua")
    skynet.call(self, "lua")
    test.eq(seen[1], { session = 0, source = self, context = { 0, self }, fork = {} })
    test.ok(seen[2].session > 0, "a call has a session")
    test.eq(seen[2].context, { seen[2].session, self })
end)

kit.case("ret answers once and only from the request coroutine", function()
    local outcomes = {}
    skynet.dispatch("lua", function(_, _, kind)
        local from_fork = test.async(pcall, skynet.retpack, "fork"):join()
        local first = skynet.retpack "first"
        outcomes[kind] = { from_fork, first, (pcall(skynet.retpack, "second")) }
    end)
    skynet.send(skynet.self(), "lua", "send")
    test.eq(skynet.call(skynet.self(), "lua", "call"), "first")
    test.eq(outcomes.call, { false, true, false })
    test.eq(outcomes.send[2], false, "ret to a send")
end)

kit.case("response answers later in any order and only once", function()
    local pending = {}
    skynet.dispatch("lua", function(_, _, key) pending[key] = skynet.response() end)
    local a = test.async(skynet.call, skynet.self(), "lua", "a")
    local b = test.async(skynet.call, skynet.self(), "lua", "b")
    test.eventually(function() return pending.a and pending.b end)
    test.eq(pending.b "TEST", true)
    test.eq(pending.b(true, "second", nil, 3), true)
    test.eq({ b:join() }, { "second", nil, 3 })
    test.eq(a.done, false)
    test.eq(pending.b "TEST", false)
    test.raises(pending.b, true, "again")
    pending.a(false)
    test.raises(a.join, a)
end)

local function switchboard_main(target)
    skynet.start(function()
        skynet.dispatch("lua", function(session, source, ...)
            skynet.ignoreret()
            skynet.redirect(tonumber(target), source, "lua", session, skynet.pack(...))
        end)
    end)
end

kit.case("redirect lets a third service answer the caller", function()
    local probe = kit.probe()
    local switchboard = kit.launch(switchboard_main, probe)
    test.eq({ skynet.call(switchboard, "lua", "who") }, { probe, skynet.self() })
    test.raises(skynet.call, switchboard, "lua", "fail")
end)

kit.case("ignoreret frees the session field for other uses", function()
    local seen
    skynet.dispatch("lua", function(session, source, word)
        skynet.ignoreret()
        seen = { session, source, word, (pcall(skynet.ret)) }
    end)
    local probe = kit.probe()
    skynet.redirect(skynet.self(), probe, "lua", 4242, skynet.pack "tagged")
    test.eq(test.eventually(function() return seen end), { 4242, probe, "tagged", false })
end)

kit.case("rawcall and rawsend take pointers and strings", function()
    local probe = kit.probe()
    local message, size = skynet.rawcall(probe, "lua", skynet.pack("echo", "pointer", 1))
    test.eq({ type(message), math.type(size) }, { "userdata", "integer" })
    test.eq({ skynet.unpack(message, size) }, { "pointer", 1 })
    test.eq(skynet.unpack(skynet.rawcall(probe, "lua", skynet.packstring("echo", "string"))), "string")
    skynet.rawsend(probe, "lua", skynet.pack("note", "a"))
    skynet.rawsend(probe, "lua", skynet.packstring("note", "b"))
    test.eq(skynet.call(probe, "lua", "notes"), { "a", "b" })
end)

local talker_commands = {
    talk = function(target, count)
        for i = 1, count do
            local deliver = i % 1000 == 0 and skynet.call or skynet.send
            deliver(target, "lua", "note", { skynet.self(), i })
        end
    end,
}

kit.case("each senders messages arrive in order", function()
    local probe, jobs = kit.probe(), {}
    for i = 1, 3 do jobs[i] = test.async(skynet.call, test.server(talker_commands), "lua", "talk", probe, 3000) end
    for _, job in ipairs(jobs) do job:join() end
    local by_sender = {}
    for _, note in ipairs(skynet.call(probe, "lua", "notes")) do
        by_sender[note[1]] = by_sender[note[1]] or {}
        table.insert(by_sender[note[1]], note[2])
    end
    local senders = 0
    for _, numbers in pairs(by_sender) do
        senders = senders + 1
        test.eq(numbers, kit.range(3000))
    end
    test.eq(senders, 3)
end)

kit.case("address strings reach the same service as handles", function()
    local probe = kit.probe()
    test.eq(skynet.address(0x0102abcd), ":0102abcd")
    test.eq(skynet.address ".name", ".name")
    test.eq((skynet.call(skynet.address(probe), "lua", "who")), probe)
    test.eq((skynet.call(string.format(":%x", probe), "lua", "who")), probe)
end)
