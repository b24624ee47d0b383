local loopback = require "loopback"
local netpack = require "skynet.netpack"
local skynet = require "skynet"
local socket = require "skynet.socket"
local socketdriver = require "skynet.socketdriver"
local test = require "skynet.test"

local frame = loopback.frame

test.defaults { real_time = true }

local function on_client_message(handle)
    skynet.register_protocol {
        name = "client",
        id = skynet.PTYPE_CLIENT,
        unpack = skynet.tostring,
        dispatch = function(...)
            skynet.ignoreret()
            handle(...)
        end,
    }
end

-- Returns the gate, its port, and a function that gives the next event.
local function open_gate(options)
    local events = {}
    skynet.dispatch("lua", function(_, _, _, ...) events[#events + 1] = { ... } end)
    on_client_message(function(...) events[#events + 1] = { "client", ... } end)
    local gate = skynet.newservice "gate"
    options.address, options.port = "127.0.0.1", 0
    local _, port = skynet.call(gate, "lua", "open", options)
    return gate, port, function()
        return test.eventually(function() return table.remove(events, 1) end)
    end
end

test.case("the gate reports to its watchdog and forwards to an agent", function()
    local gate, port, next_event = open_gate {}
    local client = loopback.connect(port)
    socket.write(client, frame "first")
    local what, fd, peer = table.unpack(next_event())
    test.eq({ what, peer:match "^[%d.]+", loopback.report(fd).read }, { "open", "127.0.0.1", 0 })
    skynet.call(gate, "lua", "accept", fd)
    test.eq(next_event(), { "data", fd, "first" })
    skynet.call(gate, "lua", "forward", fd)
    socket.write(client, frame "second")
    test.eq(next_event(), { "client", fd, gate, "second" })
    require("skynet.manager").register ".agent"
    skynet.call(gate, "lua", "forward", fd, 77, ".agent")
    socket.write(client, frame "")
    test.eq(next_event(), { "client", fd, 77, "" })
    skynet.call(gate, "lua", "kick", fd)
    test.eq(socket.read(client), false)
    test.eq(next_event(), { "close", fd })
    test.raises("is not connected", skynet.call, gate, "lua", "accept", fd)
end)

test.case("frames keep their order while the route changes under them", function()
    local gate, port, next_event = open_gate {}
    local client = loopback.connect(port)
    local fd, count = next_event()[2], 6000
    skynet.fork(function()
        for i = 1, count do
            socket.write(client, frame(i))
            if i % 50 == 0 then skynet.yield() end
        end
    end)
    for i = 1, count do
        if i % 100 == 1 then
            skynet.call(gate, "lua", i % 200 == 1 and "accept" or "forward", fd)
        end
        local event = next_event()
        test.eq(event[#event], tostring(i))
    end
end)

test.case("a client that floods a stuck agent is paused alone", function()
    local gate, port, next_event = open_gate {}
    local release = test.write("release", "")
    os.remove(release)
    local agent = test.spawn(function()
        local count = 0
        on_client_message(function()
            count = count + 1
            if count == 1 then
                os.execute(("until [ -e '%s' ]; do sleep 0.02; done"):format(release))
            end
        end)
        skynet.dispatch("lua", function() skynet.retpack(count) end)
    end)
    local flooder = loopback.connect(port)
    local flooded = next_event()[2]
    skynet.call(gate, "lua", "forward", flooded, 0, agent)
    socket.write(flooder, frame(("x"):rep(100)):rep(100000))
    test.eventually(function()
        local report = loopback.report(flooded)
        return report.read > 0 and not report.reading
    end)

    socket.write(loopback.connect(port), frame "calm")
    skynet.call(gate, "lua", "forward", next_event()[2])
    test.eq(next_event()[4], "calm")
    test.ok(loopback.report(flooded).read < 200000)
    test.write(release, "")
    test.eventually(function() return skynet.call(agent, "lua") == 100000 end)
end)

test.case("a gate of one's own is not paused for a client that floods a slow agent", function()
    local agent = test.spawn(function()
        skynet.dispatch("lua", function()
            local until_ns = skynet.hpc() + 5e6
            repeat until skynet.hpc() > until_ns
        end)
    end)
    local function handle(fd, text)
        if text == "ping" then
            socket.write(fd, "pong")
        else
            skynet.send(agent, "lua", text)
        end
    end
    test.service("own_gate", function()
        local gateserver = require "snax.gateserver"
        gateserver.start {
            open = function(_, options) return options.port end,
            connect = gateserver.openclient,
            message = function(fd, ...) handle(fd, netpack.tostring(...)) end,
        }
    end)
    local reading_gate = test.server {
        open = function()
            return (loopback.serve(function(id)
                while true do handle(id, loopback.read_frame(id)) end
            end))
        end,
    }
    for _, gate in ipairs { skynet.newservice "own_gate", reading_gate } do
        local port = skynet.call(gate, "lua", "open", { address = "127.0.0.1:0" })
        socket.write(loopback.connect(port), frame(("x"):rep(30)):rep(500000))
        test.eventually(function()
            for _, report in ipairs(socket.netstat()) do
                if report.address == gate and report.reading == false and report.read > 0 then
                    return true
                end
            end
        end)
        -- A paused gate would wait 20 s for the agent to work through half of its crowd.
        local client = loopback.connect(port)
        for _ = 1, 20 do
            socket.write(client, frame "ping")
            local reply = test.async(socket.read, client, 4)
            test.eventually(function() return reply.done end, "the gate answers", 10)
        end
    end
end)

test.case("maxclient is exact, and a place is free again after a close", function()
    local gate, port, next_event = open_gate { maxclient = 2 }
    loopback.connect(port)
    loopback.connect(port)
    local first = next_event()[2]
    test.eq(next_event()[1], "open")
    test.eq(socket.read(loopback.connect(port)), false)
    test.logged "maxclient is 2"
    skynet.call(gate, "lua", "kick", first)
    test.eq(next_event(), { "close", first })
    loopback.connect(port)
    test.eq(next_event()[1], "open")
end)

-- SOCKET_CHURN sets the number of connections.
test.case("descriptors and places come back after closes, resets and kicks", function()
    local total, at_once = tonumber(os.getenv "SOCKET_CHURN") or 1500, 20
    local node = test.node()
    local port = node:run(function()
        local gate, counts = skynet.newservice "gate", { open = 0, close = 0 }
        local watchdog = test.server {
            counts = function() return counts end,
            socket = function(event, fd, data)
                counts[event] = (counts[event] or 0) + 1
                if event == "open" then
                    skynet.send(gate, "lua", "accept", fd)
                elseif event == "data" then
                    socket.write(fd, data == "reset" and ("x"):rep(100000) or "x")
                    if data == "kick" then skynet.send(gate, "lua", "kick", fd) end
                end
            end,
        }
        require("skynet.manager").name(".watchdog", watchdog)
        return (select(2, skynet.call(gate, "lua", "open", {
            address = "127.0.0.1", port = 0, watchdog = watchdog, maxclient = 200, linger = 1,
        })))
    end)
    local descriptors, jobs = node:descriptors(), {}
    for i = 1, at_once do
        jobs[i] = test.async(function()
            for round = 1, total // at_once do
                local how = ({ "close", "reset", "kick" })[round % 3 + 1]
                local client = loopback.connect(port)
                socket.write(client, frame(how) .. "\0")
                if how == "reset" then
                    socket.pause(client)
                    skynet.yield()
                    socket.shutdown(client)
                else
                    test.eq((how == "kick" and socket.readall or socket.read)(client), "x")
                end
                socket.close(client)
            end
        end)
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
    test.eventually(function()
        local counts = node:run(function() return skynet.call(".watchdog", "lua", "counts") end)
        return counts.open == total and counts.close == total and node:descriptors() == descriptors
    end)
end)

test.case("gateserver joins and splits frames, past a handler that blocks or raises", function()
    test.service("reverser", function()
        local gateserver = require "snax.gateserver"
        gateserver.start {
            open = function(_, options) return options.port end,
            connect = gateserver.openclient,
            message = function(fd, message, size)
                local text = netpack.tostring(message, size)
                socketdriver.send(fd, netpack.pack(text:reverse()))
                assert(text ~= "raise")
                if text == "block" then skynet.wait() end
            end,
            command = function(name, _, argument) return name, argument end,
        }
    end)
    local gate = skynet.newservice "reverser"
    local client = loopback.connect(skynet.call(gate, "lua", "open", { address = "127.0.0.1:0" }))
    local payloads, stream = { "one", "", test.bytes(65535), "raise", "block", "last" }, ""
    for _, payload in ipairs(payloads) do
        stream = stream .. frame(payload)
    end
    for _, cut in ipairs { { 1, 1 }, { 2, 3 }, { 4, 8 }, { 9, 30000 }, { 30001, -1 } } do
        socket.write(client, stream:sub(cut[1], cut[2]))
        skynet.sleep(1)
    end
    for _, payload in ipairs(payloads) do
        test.eq(loopback.read_frame(client), payload:reverse())
    end
    test.eq({ skynet.call(gate, "lua", "custom", 7) }, { "custom", 7 })
    test.raises("too long", netpack.pack, test.bytes(65536))
end)

test.case("socketdriver's events come as messages, beside skynet.socket's own sockets", function()
    local events = {}
    local function next_event()
        return test.eventually(function() return table.remove(events, 1) end)
    end
    skynet.register_protocol {
        name = "socket",
        id = skynet.PTYPE_SOCKET,
        unpack = socketdriver.unpack,
        dispatch = function(_, _, ...) events[#events + 1] = { ... } end,
    }
    local listener = socketdriver.listen("127.0.0.1", 0)
    local bound = next_event()
    test.eq({ bound[1], bound[2], bound[4] }, { 2, listener, "127.0.0.1" })
    socketdriver.start(listener)
    test.eq(next_event(), { 2, listener, 0, "start" })
    local client = loopback.connect(bound[3])
    local fd = next_event()[3]
    socketdriver.start(fd)
    test.eq(next_event(), { 2, fd, 0, "start" })

    socket.write(client, "one\ntwo!")
    local kind, _, size, block = table.unpack(next_event())
    local buffer, pool = socketdriver.buffer(), {}
    test.eq({ kind, socketdriver.push(buffer, pool, block, size) }, { 1, 8 })
    test.eq(socketdriver.readline(buffer, nil, "?"), nil)
    test.eq(socketdriver.readline(buffer, nil, "\n"), true)
    test.eq(socketdriver.readline(buffer, pool, "\n"), "one")
    test.eq({ socketdriver.pop(buffer, pool, 5) }, { nil, 4 })
    test.eq({ socketdriver.pop(buffer, pool, 3) }, { "two", 1 })
    test.eq(socketdriver.readall(buffer, pool), "!")

    socket.close(client)
    test.eq(next_event(), { 3, fd, 0, "" })
    socketdriver.close(fd)
    socketdriver.start(999)
    test.eq(next_event(), { 5, 999, 0, "invalid socket" })
end)
