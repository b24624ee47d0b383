local httpd = require "http.httpd"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local test = require "skynet.test"
local web = require "web"
local websocket = require "http.websocket"

test.defaults { real_time = true }

-- The example of RFC 6455, section 1.3.
local REQUEST = "GET / HTTP/1.1\r\nHost: h\r\nUpgrade: websocket\r\nConnection: keep-alive, Upgrade"
    .. "\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"
local PROOF = "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="

-- An echo server. Returns its address, and what its handler sees, ending with what accept returns.
local function echo_server(protocol)
    local events = {}
    local function record(event) events[#events + 1] = event end
    local handler = {
        handshake = function(_, header, target) record { target, header["x-token"] } end,
        ping = function() record "ping" end,
        message = function(id, data, kind)
            assert(data ~= "raise", "asked to")
            if data == "close" then return websocket.close(id, 4000, ("é"):rep(100)) end
            websocket.write(id, data, kind)
        end,
        close = function(_, code, reason) record { "close", code, reason } end,
        error = function() record "error" end,
    }
    local port = web.listen(function(id, peer)
        record((websocket.accept(id, handler, protocol, peer)))
    end)
    return "127.0.0.1:" .. port, events
end

local function await(events, expected)
    test.eventually(function() return #events >= #expected end)
    test.eq(events, expected)
end

-- Sends frames along with the request, and returns what follows the reply's head.
local function exchange(address, frames)
    local id = socket.open(address)
    socket.write(id, REQUEST .. "\r\n" .. frames)
    test.contains(socket.readline(id, "\r\n\r\n"), PROOF)
    return socket.readall(id)
end

test.case("messages of every length class, pings and a close go through", function()
    local address, events = echo_server()
    local id = websocket.connect("ws://" .. address .. "/room?n=1", { ["X-Token"] = "t" })
    websocket.ping(id)
    for _, size in ipairs { 0, 125, 126, 65535, 65536, 1 << 20 } do
        websocket.write(id, test.bytes(size), "binary", size == 126 and 0x01020304 or nil)
        test.eq(websocket.read(id), test.bytes(size))
    end
    test.eq(websocket.addrinfo(id), address)
    websocket.close(id, 1000, "done")
    test.ok(websocket.is_close(id))
    test.raises("is closed", websocket.write, id, "late")
    await(events, { { "/room?n=1", "t" }, "ping", { "close", 1000, "done" }, true })
end)

test.case("each way to end is reported once", function()
    for how, expected in pairs {
        close = { { "/" }, { "close" }, true },
        raise = { { "/" }, false },
        vanish = { { "/" }, "error", true },
    } do
        local address, events = echo_server()
        local id = websocket.connect("ws://" .. address)
        if how == "vanish" then socket.close(id) else websocket.write(id, how) end
        await(events, expected)
        if how == "close" then
            test.eq({ websocket.read(id) }, { false, "\15\160" .. ("é"):rep(61) })
        elseif how == "raise" then
            test.ok(select(2, pcall(websocket.read, id)) == sockethelper.socket_error)
        end
    end
end)

test.case("another coroutine can close a connection that waits for a frame", function()
    local served, events = nil, {}
    local handler = {
        handshake = function(id) served = id end,
        close = function() events[#events + 1] = "close" end,
    }
    local port = web.listen(function(id)
        local ok = websocket.accept(id, handler)
        events[#events + 1] = ok
    end)
    local id = websocket.connect("ws://127.0.0.1:" .. port)
    websocket.close(served, 1001)
    test.eq({ websocket.read(id) }, { false, "\3\233" })
    await(events, { "close", true })
end)

test.case("fragments are joined around control frames", function()
    test.eq(exchange(echo_server(), "\1\2he" .. "\x89\1p" .. "\0\0" .. "\x80\x83\1\1\1\1mmn\x88\0"),
        "\x8a\1p" .. "\x81\5hello" .. "\x88\0")
end)

test.case("a broken rule has its close code", { config = { websocket_max_message = 4 } }, function()
    for frames, code in pairs {
        ["\xc1\0"] = 1002, -- a reserved bit
        ["\x83\0"] = 1002, -- a reserved opcode
        ["\x09\0"] = 1002, -- a split ping
        ["\x89\126"] = 1002, -- a long ping
        ["\x80\0"] = 1002, -- an end with no start
        ["\1\0\1\0"] = 1002, -- two starts
        ["\x88\1x"] = 1002,
        ["\x81\5"] = 1009,
        ["\1\3abc\0\2"] = 1009,
        ["\x82\127" .. ("\255"):rep(8)] = 1009,
    } do
        local address, events = echo_server()
        test.eq(exchange(address, frames), "\x88\2" .. string.pack(">I2", code))
        await(events, { { "/" }, "error", false })
    end
end)

test.case("a bad handshake is refused by either side", function()
    local address = echo_server()
    for request, status in pairs {
        [REQUEST:gsub("GET", "PUT")] = "400",
        [REQUEST:gsub("websocket", "h2c")] = "426",
        [REQUEST:gsub("ZQ==", "")] = "400",
        [REQUEST:gsub(": 13", ": 8")] = "400",
        [REQUEST:gsub("1%.1", "1.0")] = "505",
        [REQUEST .. "Sec-WebSocket-Protocol: other\r\n"] = "400",
        [REQUEST .. "Sec-WebSocket-Protocol: other, chat\r\n"] = "101",
    } do
        local id = socket.open(address)
        socket.write(id, request .. "\r\n")
        test.eq(socket.read(id, 12), "HTTP/1.1 " .. status, request)
    end
    test.raises("code%[404%]", websocket.connect, "ws://" .. web.canned "HTTP/1.1 404 No\r\n\r\n")
    test.raises("Accept is wrong", websocket.connect, "ws://" .. web.canned(
        "HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" .. PROOF .. "\r\n\r\n"))
    local _, err = pcall(websocket.connect, "ws://" .. web.canned("", true), nil, 10)
    test.contains(tostring(err), "timed out")
end)

test.case("a client that never shakes hands is cut off",
    { config = { http_timeout = 0.1, certfile = "a.pem", keyfile = "a.key" } }, function()
    web.certificate("a", "IP:127.0.0.1")
    for protocol, expected in pairs { ws = { "error", true }, wss = { false } } do
        local address, events = echo_server(protocol)
        test.eq((socket.read(socket.open(address), 1)), false)
        await(events, expected)
    end
end)

test.case("a request that httpd has read can be upgraded", function()
    local port = web.listen(function(id)
        socket.start(id)
        local _, target, method, header = httpd.read_request(sockethelper.readfunc(id))
        local handler = { handshake = function() websocket.write(id, websocket.real_ip(id)) end }
        websocket.accept(id, handler, "ws", nil,
            { upgrade = { url = target, method = method, header = header }, protocols = { "v2" } })
    end)
    local header = { ["X-Real-IP"] = "192.0.2.1", ["Sec-WebSocket-Protocol"] = "v2" }
    test.eq(websocket.read(websocket.connect("ws://127.0.0.1:" .. port, header)), "192.0.2.1")
end)

test.case("wss clients verify the server", function()
    web.certificate("server", "IP:127.0.0.1")
    local address = echo_server "wss"
    os.rename("server.key", "server-key.pem")
    local trusted = test.write("server-cert.pem", test.read "server.pem")
    test.raises("certificate verify failed", websocket.connect, "wss://" .. address)
    test.eq(test.node({ config = { tls_ca_file = trusted } }):run(function()
        local id = websocket.connect("wss://" .. address)
        websocket.write(id, test.bytes(70000), "binary")
        return websocket.read(id)
    end), test.bytes(70000))
end)

local NODE_CLIENT = [[
const socket = new WebSocket(process.argv[1]), long = "é".repeat(50000);
socket.binaryType = "arraybuffer";
socket.onopen = () => { socket.send(long); socket.send(new Uint8Array([0, 255])); };
socket.onmessage = ({ data }) => {
    if (typeof data == "string") return console.log(data == long);
    console.log(new Uint8Array(data).join());
    socket.close(4001, "bye");
};
socket.onclose = (event) => console.log(event.code, event.wasClean);
]]

test.case("Node.js's WebSocket client is served over ws and wss",
    { config = { certfile = "server.pem", keyfile = "server.key" } }, function()
    local probe = { "node", "--experimental-websocket", "-e", "WebSocket" }
    if not test.which "node" or select(2, test.execute(probe)) ~= 0 then
        test.skip "needs Node.js 20.10 or later"
    end
    web.certificate("server", "IP:127.0.0.1")
    for _, protocol in ipairs { "ws", "wss" } do
        local address, events = echo_server(protocol)
        test.eq((test.execute {
            "node", "--experimental-websocket", "--no-warnings", "-e", NODE_CLIENT,
            protocol .. "://" .. address, env = { NODE_EXTRA_CA_CERTS = "server.pem" },
        }), "true\n0,255\n4001 true\n")
        await(events, { { "/" }, { "close", 4001, "bye" }, true })
    end
end)
