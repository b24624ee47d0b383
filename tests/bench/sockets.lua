-- A server node and a client node, with messages of 64 bytes.
local bench = require "bench"
local skynet = require "skynet"
local socket = require "skynet.socket"
local test = require "skynet.test"

local FRAME = string.pack(">s2", ("x"):rep(62))

local function pair(name, unit, serve, load)
    bench.case(name, unit, function()
        local port = test.port()
        test.node(bench.options()):run(serve, port)
        return test.node(bench.options()):run(load, port)
    end)
end

-- Each of `count` connections sends `request`, if any, and reads `depth` messages.
local function clients(count, depth, request)
    return function(port)
        local ids = {}
        for lane = 1, count do
            ids[lane] = assert(socket.open("127.0.0.1", port))
        end
        return bench.rate(count, function(lane)
            socket.write(ids[lane], request or "")
            assert(socket.read(ids[lane], depth * #FRAME))
            return depth
        end)
    end
end

local function echoing_gate(port)
    local gate = skynet.newservice "gate"
    skynet.register_protocol {
        name = "client",
        id = skynet.PTYPE_CLIENT,
        unpack = skynet.tostring,
        dispatch = function(fd, _, payload)
            skynet.ignoreret()
            socket.write(fd, string.pack(">s2", payload))
        end,
    }
    local agent = skynet.self()
    local watchdog = test.server {
        socket = function(event, fd)
            if event == "open" then skynet.call(gate, "lua", "forward", fd, 0, agent) end
        end,
    }
    skynet.call(gate, "lua", "open", { address = "127.0.0.1", port = port, watchdog = watchdog })
end

pair("gate_requests", "requests/s", echoing_gate, clients(64, 1, FRAME))
pair("gate_pipelined", "requests/s", echoing_gate, clients(64, 16, FRAME:rep(16)))

pair("broadcast", "msgs/s", function(port)
    local audience = {}
    socket.start(socket.listen("127.0.0.1", port), function(newcomer)
        table.insert(audience, newcomer)
        while #audience == 500 do
            for _, id in ipairs(audience) do
                if socket.unsent(id) == 0 then socket.write(id, FRAME) end
            end
            skynet.yield()
        end
    end)
end, clients(500, 16))

pair("udp_requests", "requests/s", function(port)
    local id
    id = socket.udp(function(data, from) socket.sendto(id, from, data) end, "127.0.0.1", port)
end, function(port)
    local ids = {}
    return bench.rate(64, function(lane)
        ids[lane] = ids[lane] or socket.udp_dial("127.0.0.1", port, function()
            skynet.wakeup(lane)
        end)
        socket.write(ids[lane], FRAME)
        return skynet.sleep(100, lane) and 1 or 0
    end)
end)
