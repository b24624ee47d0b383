local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

test.defaults {
    config = { cpath = test.build .. "/examples/counter/?.so;" .. test.build .. "/tests/core/?.so" },
}

local function register_text(dispatch)
    skynet.register_protocol {
        name = "text",
        id = skynet.PTYPE_TEXT,
        pack = function(text) return text end,
        unpack = skynet.tostring,
        dispatch = dispatch,
    }
end

test.case("the example answers, keeps time, takes signals and fails calls when it ends", function()
    register_text()
    local counter = skynet.launch("counter", 10)
    test.eq(skynet.call(counter, "text", "add 5"), "15")
    local later = test.async(skynet.call, counter, "text", "later")
    test.eq(later:join(), "15")
    skynet.command("SIGNAL", skynet.address(counter) .. " 7")
    test.eq(skynet.call(counter, "text", "add 0"), "7")
    test.raises("counter %(:%x+%): bad request", skynet.call, counter, "text", "")
    local ended = false
    skynet.watch(counter, function() ended = true end)
    test.raises("has exited %(outcome unknown%)", skynet.call, counter, "text", "exit")
    test.eventually(function() return ended end)
end)

test.case("a module that is missing or fails to start is named", function()
    test.eq({ skynet.launch("counter", "ten"), (skynet.launch "absent") }, {})
    test.logged "counter_init returned 1"
    test.logged "no C service 'absent' on cpath"
end)

test.case("a C service calls, keeps payloads and sends from its own thread", function()
    local heard, record = kit.journal()
    register_text(function(_, _, text)
        record(text)
        skynet.ret(text:upper())
    end)
    skynet.register ".sink"
    skynet.launch "relay"
    test.eventually(function() return heard[1] end)
    test.eq(skynet.call(".relay", "text", "hello"), "HELLO")
    test.eq(heard, { "from a thread", "hello" })
    skynet.kill ".relay"
    test.logged "released 2"
end)

test.case("logon writes a service's messages to a file", { config = { logpath = "." } }, function()
    local probe = kit.probe()
    skynet.command("LOGON", skynet.address(probe))
    skynet.call(probe, "lua", "echo")
    skynet.command("LOGOFF", skynet.address(probe))
    skynet.call(probe, "lua", "who")
    test.match(test.read(("%08x.log"):format(probe)), "^:%x+ 10 %d+ %d+ a46563686f\n$")
end)
