-- Handles of other nodes, between real processes.
local skynet = require "skynet"
local test = require "skynet.test"

local function start_probe()
    local notes, parked = {}, {}
    return test.spawn(function()
        local commands = {}
        function commands.echo(...) skynet.retpack(...) end
        function commands.fail() error "amount must be positive" end
        function commands.exit() skynet.exit() end
        function commands.note(value) notes[#notes + 1] = value end
        function commands.notes() skynet.retpack(notes) end
        function commands.park() parked[#parked + 1] = skynet.response() end
        function commands.parked() skynet.retpack(#parked) end
        function commands.release()
            for _, respond in ipairs(parked) do respond(true, "released") end
            skynet.retpack()
        end
        skynet.dispatch("lua", function(session, source, command, ...)
            if command == "who" then
                skynet.retpack(skynet.self(), source)
            elseif command == "pass" then
                skynet.ignoreret()
                skynet.redirect((...), source, "lua", session, skynet.pack(select(2, ...)))
            else
                commands[command](...)
            end
        end)
    end)
end

local function call(...)
    return skynet.call((...), "lua", select(2, ...))
end

test.case("values of every size cross unchanged, in both directions", function()
    local a, b = test.mesh(2)
    a:run(function(probe)
        test.eq(probe >> 24, 2)
        test.eq({ call(probe, "who") }, { probe, skynet.self() })
        test.eq(table.pack(call(probe, "echo")), { n = 0 })
        test.eq(table.pack(call(probe, "echo", 1.0, nil, { 1 }, nil)), { 1.0, nil, { 1 }, n = 4 })
        for _, around in ipairs { 16384, 32768, 34816, 65536 } do
            for size = around - 10, around + 2 do
                test.eq(call(probe, "echo", test.bytes(size)), test.bytes(size))
            end
        end
        test.ok(call(probe, "echo", test.bytes(9000000)) == test.bytes(9000000))
    end, b:run(start_probe))
end)

test.case("sends keep their order around large ones", function()
    local a, b = test.mesh(2)
    a:run(function(probe)
        local expected, large = {}, test.bytes(200000)
        for i = 1, 5000 do
            expected[i] = i
            skynet.send(probe, "lua", "note", i, i % 500 == 0 and large or nil)
        end
        test.eq(call(probe, "notes"), expected)
    end, b:run(start_probe))
end)

test.case("a failed call names its target and its cause", function()
    local a, b = test.mesh(2)
    a:run(function(probe)
        local target = "^call failed: :02%x+ on node 2: "
        test.raises(target .. ".*amount must be positive", call, probe, "fail")
        local parked = test.async(call, probe, "park")
        test.eventually(function() return call(probe, "parked") == 1 end)
        test.raises(target, call, probe, "exit")
        test.raises(target, parked.join, parked)
        test.raises(target .. "no such service %(not sent%)", call, probe, "echo")
    end, b:run(start_probe))
end)

test.case("a message over either node's max_message fails, and the link goes on", function()
    local a, b = test.mesh(2, { config = function(id) return { max_message = id .. "MiB" } end })
    local on_a, on_b = a:run(start_probe), b:run(start_probe)
    local function overdo(probe)
        test.raises("max_message", call, probe, "echo", test.bytes(1500000))
        test.eq(call(probe, "echo", 1), 1)
    end
    a:run(overdo, on_b)
    b:run(overdo, on_a)
end)

test.case("a redirected call outlives the middle node, but not the last", function()
    local a, b, c, d = test.mesh(4)
    local middle, kept, doomed = b:run(start_probe), c:run(start_probe), d:run(start_probe)
    test.eq(a:run(call, middle, "pass", kept, "pass", middle, "echo", 7), 7)
    local answered = a:async(call, middle, "pass", kept, "park")
    local failed = a:async(call, middle, "pass", doomed, "park")
    -- Each reply acknowledges what was passed on, and the last call brings that news home.
    test.eventually(function()
        return b:run(call, kept, "parked") + b:run(call, doomed, "parked") == 2
    end)
    a:run(call, middle, "echo")
    b:kill()
    d:kill()
    test.raises("node 4 is down: .*%(outcome unknown%)", failed.join, failed)
    a:run(call, kept, "release")
    test.eq(answered:join(), "released")
end)

test.case("messages for a node that has never joined wait for it", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end })
    local absent = 0x02abcdef
    a:run(function()
        test.raises("timed out", skynet.calltimeout, 1, absent, "lua", "echo")
    end)
    local waiting = a:async(call, absent, "echo")
    a:run(skynet.sleep, 10)
    test.eq(waiting.done, false)
    b:start()
    test.raises("no such service", waiting.join, waiting)
end)

test.case("that wait is bounded", function()
    local a = test.mesh(1, { config = { link_limit = "1MiB" } })
    a:run(function()
        local block = test.bytes(600000)
        skynet.send(0x09000001, "lua", block)
        skynet.send(0x09000001, "lua", block)
        test.raises("on node 9: too much is queued", call, 0x09000001, block)
    end)
end)

test.case("sends to a stuck service raise at its mailbox_limit, and none is lost", function()
    local a, b = test.mesh(2, { config = { mailbox_limit = "1MiB" } })
    local gate = test.folder() .. "/open"
    local stuck = b:run(function()
        local count = 0
        return test.server {
            stick = function() os.execute("until [ -e " .. gate .. " ]; do sleep 0.02; done") end,
            add = function() count = count + 1 end,
            count = function() return count end,
        }
    end)
    local sent = a:run(function()
        local block, count = test.bytes(10000), 0
        skynet.send(stuck, "lua", "stick")
        test.raises("too much is queued", function()
            while count < 20000 do
                skynet.send(stuck, "lua", "add", block)
                count = count + 1
            end
        end)
        return count
    end)
    test.write(gate, "")
    test.eq(test.eventually(function() return a:run(call, stuck, "count") end), sent)
end)
