-- Workloads for sockets and the web. They use only the API that skynet has too, so that the same
-- file can be timed there. Each is { unit, serve, load }: `serve(port)` runs in one node, and then
-- `load(port)` in another. TLS needs the keys `certfile` and `keyfile`, for 127.0.0.1. Sockets are
-- given TCP_NODELAY, without which skynet would wait for delayed acknowledgements.
local skynet = require "skynet"
local socket = require "skynet.socket"
local nodelay = require("skynet.socketdriver").nodelay

local HOST = "127.0.0.1"
local FRAME = string.pack(">s2", ("x"):rep(62))
local SIZES = { { "small", 64 }, { "16k", 16 << 10 }, { "1m", 1 << 20 }, { "16m", 16 << 20 } }

local network = { workloads = {}, names = {}, seconds = 1 }

local function define(name, unit, serve, load)
    network.workloads[name], network.names[#network.names + 1] = { unit, serve, load }, name
end

-- Runs `step(lane)` in `width` coroutines until the time is up. It returns how much it did.
local function rate(width, step)
    local began, done, running, token = skynet.hpc(), 0, width, {}
    local failure
    for lane = 1, width do
        skynet.fork(function()
            local ok, err = pcall(function()
                repeat
                    local count = step(lane)
                    done = done + count
                until skynet.hpc() - began > network.seconds * 1e9
            end)
            failure, running = failure or not ok and tostring(err), running - 1
            if running == 0 then skynet.wakeup(token) end
        end)
    end
    skynet.wait(token)
    assert(not failure, failure)
    return done / ((skynet.hpc() - began) / 1e9)
end

local function serving(handle)
    return function(port)
        socket.start(socket.listen(HOST, port, 1024), function(id)
            skynet.fork(function()
                nodelay(id)
                socket.start(id)
                handle(id)
                socket.close(id)
            end)
        end)
    end
end

local function connect(port, count)
    local ids = {}
    for i = 1, count do
        ids[i] = assert(socket.open(HOST, port))
        nodelay(ids[i])
    end
    return ids
end

-- Each of `count` connections sends `request`, if any, and reads `size` bytes, worth `worth`.
local function clients(count, request, size, worth)
    return function(port)
        local ids = connect(port, count)
        return rate(count, function(lane)
            if request then socket.write(ids[lane], request) end
            assert(socket.read(ids[lane], size))
            return worth
        end)
    end
end

---- TCP

local echo = serving(function(id)
    for bytes in function() return socket.read(id) or nil end do socket.write(id, bytes) end
end)

define("tcp_round_trip", "requests/s", echo, clients(1, FRAME, #FRAME, 1))
define("tcp_requests", "requests/s", echo, clients(64, FRAME, #FRAME, 1))

for i = 2, #SIZES do
    local name, size = table.unpack(SIZES[i])
    local take = serving(function(id)
        while socket.read(id, size) do socket.write(id, "k") end
    end)
    define("tcp_bulk_" .. name, "MiB/s", take, function(port)
        return clients(4, ("x"):rep(size), 1, size / (1 << 20))(port)
    end)
end

define("tcp_churn", "connections/s", serving(function(id)
    socket.write(id, socket.read(id, #FRAME))
end), function(port)
    return rate(16, function()
        local id = assert(socket.open(HOST, port))
        socket.write(id, FRAME)
        assert(socket.readall(id) == FRAME)
        socket.close(id)
        return 1
    end)
end)

-- A client that sends "b" joins the audience, and each "n" sends news to all 500.
local function broadcaster(port)
    local members = {}
    serving(function(id)
        for word in function() return socket.read(id, 1) or nil end do
            if word == "b" then
                table.insert(members, id)
            elseif word == "n" then
                while #members < 500 do skynet.sleep(1) end
                for _, listener in ipairs(members) do socket.write(listener, FRAME) end
            else
                socket.write(id, word)
            end
        end
    end)(port)
end

local function audience(port)
    local ids = connect(port, 500)
    for _, id in ipairs(ids) do socket.write(id, "b") end
    return rate(1, function()
        socket.write(ids[1], ("n"):rep(8))
        for _, id in ipairs(ids) do assert(socket.read(id, 8 * #FRAME)) end
        return 8 * #ids
    end)
end

define("tcp_broadcast", "msgs/s", broadcaster, audience)

define("tcp_join_broadcast", "ms at p99 to connect and be answered", broadcaster, function(port)
    local times, is_over = {}, false
    skynet.fork(function()
        audience(port)
        is_over = true
    end)
    while not is_over do
        local began, id = skynet.hpc(), assert(socket.open(HOST, port))
        socket.write(id, "e")
        assert(socket.read(id, 1))
        times[#times + 1] = (skynet.hpc() - began) / 1e6
        socket.close(id)
    end
    table.sort(times)
    return times[math.ceil(#times * 0.99)]
end)

---- Gates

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
    skynet.dispatch("lua", function(_, _, _, event, fd)
        if event == "open" then skynet.call(gate, "lua", "forward", fd) end
    end)
    skynet.call(gate, "lua", "open", { address = HOST, port = port, nodelay = true })
end

local function own_gate(port)
    local gate = require("skynet.service").new("own_gate", function()
        local gateserver, netpack = require "snax.gateserver", require "skynet.netpack"
        local send = require("skynet.socketdriver").send
        gateserver.start {
            connect = gateserver.openclient,
            message = function(fd, ...) send(fd, netpack.pack(netpack.tostring(...))) end,
        }
    end)
    skynet.call(gate, "lua", "open", { address = HOST, port = port, nodelay = true })
end

local LARGE_FRAME = string.pack(">s2", ("x"):rep(60000))
for _, case in ipairs { { "gate", echoing_gate }, { "own_gate", own_gate } } do
    local name, serve = table.unpack(case)
    define(name .. "_requests", "requests/s", serve, clients(64, FRAME, #FRAME, 1))
    define(name .. "_pipelined", "requests/s", serve, clients(64, FRAME:rep(16), 16 * #FRAME, 16))
    define(name .. "_60k", "requests/s", serve, clients(8, LARGE_FRAME, #LARGE_FRAME, 1))
end

---- UDP

for _, case in ipairs {
    { "round_trip", 1, FRAME }, { "requests", 64, FRAME }, { "60k", 2, LARGE_FRAME },
} do
    local name, width, datagram = table.unpack(case)
    define("udp_" .. name, "requests/s", function(port)
        local id
        id = socket.udp(function(data, from) socket.sendto(id, from, data) end, HOST, port)
    end, function(port)
        local ids = {}
        return rate(width, function(lane)
            ids[lane] = ids[lane] or socket.udp_dial(HOST, port, function() skynet.wakeup(lane) end)
            socket.write(ids[lane], datagram)
            return skynet.sleep(100, lane) and 1 or 0
        end)
    end)
end

---- socketchannel

local line_echo = serving(function(id)
    for line in function() return socket.readline(id) or nil end do
        socket.write(id, line .. "\n")
    end
end)

local function read_line(sock)
    return true, sock:readline "\n"
end

local function read_session(sock)
    local session = tonumber(sock:readline "\n")
    return session, true, session
end

for _, case in ipairs { { "one", 1 }, { "many", 64 }, { "sessions", 64, read_session } } do
    local name, width, response = table.unpack(case)
    define("channel_" .. name, "requests/s", line_echo, function(port)
        local channel = require("skynet.socketchannel").channel {
            host = HOST, port = port, response = response, nodelay = true,
        }
        return rate(width, function(lane)
            assert(channel:request(lane .. "\n", response and lane or read_line))
            return 1
        end)
    end)
end

---- HTTP

local FIELDS = { ["Content-Type"] = "text/plain", ["Cache-Control"] = "no-store", Server = "bench" }

-- `respond(body)` gives the body of each reply. Connections are kept.
local function http_server(secure, respond)
    return function(port)
        local httpd, sockethelper = require "http.httpd", require "http.sockethelper"
        local tls = secure and require "http.tlshelper"
        local context = tls and tls.newctx()
        if tls then context:set_cert(skynet.getenv "certfile", skynet.getenv "keyfile") end
        serving(function(id)
            local read, write = sockethelper.readfunc(id), sockethelper.writefunc(id)
            local session = tls and tls.newtls("server", context)
            if tls then
                tls.init_responsefunc(id, session)()
                read, write = tls.readfunc(id, session), tls.writefunc(id, session)
            end
            repeat
                local status, _, _, _, body = httpd.read_request(read)
            until status ~= 200 or not httpd.write_response(write, 200, respond(body), FIELDS)
            if tls then tls.closefunc(session)() end
        end)(port)
    end
end

local function http_clients(scheme, size)
    return function(port)
        local httpc, body = require "http.httpc", ("x"):rep(size)
        local site = ("%s://%s:%d"):format(scheme, HOST, port)
        local function post()
            assert(#select(2, httpc.request("POST", site, "/", nil, nil, body)) == size)
            return 1
        end
        post() -- TLS is set up at its first use
        return rate(8, post)
    end
end

local function same(body)
    return body
end

for _, scheme in ipairs { "http", "https" } do
    for _, each in ipairs(SIZES) do
        local name, size = table.unpack(each)
        define(scheme .. "_" .. name, "requests/s", http_server(scheme == "https", same),
            http_clients(scheme, size))
    end
end

define("http_chunked", "requests/s", http_server(false, function(body)
    return body:gmatch(("."):rep(64))
end), http_clients("http", 64 << 10))

define("http_kept_alive", "requests/s", http_server(false, function() return "ok" end),
    function(port)
        local request = "GET /players/7?full=1 HTTP/1.1\r\nHost: h\r\nUser-Agent: Mozilla/5.0\r\n"
            .. "Accept: */*\r\nAccept-Encoding: gzip, deflate\r\nCookie: session=0123456789\r\n\r\n"
        local ids = connect(port, 64)
        return rate(64, function(lane)
            socket.write(ids[lane], request)
            assert(socket.readline(ids[lane], "\r\n\r\nok"))
            return 1
        end)
    end)

---- WebSocket

for _, scheme in ipairs { "ws", "wss" } do
    local function serve(port)
        local websocket = require "http.websocket"
        socket.start(socket.listen(HOST, port, 1024), function(id)
            nodelay(id)
            skynet.fork(websocket.accept, id, { message = websocket.write }, scheme)
        end)
    end
    for _, case in ipairs { { "small", 64, 1 }, { "pipelined", 64, 32 }, { "200k", 200000, 1 } } do
        local name, size, depth = table.unpack(case)
        define(scheme .. "_" .. name, "msgs/s", serve, function(port)
            local websocket, payload, ids = require "http.websocket", ("x"):rep(size), {}
            for lane = 1, 16 do
                ids[lane] = websocket.connect(("%s://%s:%d/"):format(scheme, HOST, port))
                nodelay(ids[lane])
            end
            return rate(#ids, function(lane)
                for _ = 1, depth do websocket.write(ids[lane], payload, "binary", 0x01020304) end
                for _ = 1, depth do assert(#websocket.read(ids[lane]) == size) end
                return depth
            end)
        end)
    end
end

return network
