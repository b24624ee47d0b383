local loopback = require "loopback"
local skynet = require "skynet"
local socket = require "skynet.socket"
local test = require "skynet.test"

local MIB = 1 << 20

test.defaults { real_time = true }

local function still_works(a, b)
    socket.write(a, "ping")
    test.eq(socket.read(b, 4), "ping")
end

test.case("the send limit closes only the client that does not read", {
    config = { socket_send_limit = "4MiB" },
}, function()
    local slow, a, b = loopback.pair(true), loopback.pair()
    local warnings, most = {}, 0
    socket.warning(slow, function(_, kib) warnings[#warnings + 1] = kib end)
    local piece = test.bytes(MIB // 4)
    while socket.write(slow, piece) do
        most = math.max(most, socket.unsent(slow))
        test.ok(most <= 4 * MIB + #piece, "the backlog stays within the limit")
    end
    test.ok(most > 4 * MIB)
    test.eq(socket.read(slow), false)
    test.ok(#warnings >= 2 and warnings[1] >= 1024 and warnings[2] >= 2 * warnings[1] - 1)
    test.logged "to 127.0.0.1:%d+ is closed with %d+ bytes unsent: .*socket_send_limit"
    still_works(a, b)
end)

test.case("one piece may be over the limit, and a drained backlog is reported", function()
    local a, b = loopback.pair(true)
    local last
    socket.sendlimit(a, 1024)
    socket.warning(a, function(_, kib) last = kib end)
    test.ok(socket.write(a, ("x"):rep(16 * MIB)))
    test.eq(loopback.report(a).wbuffer > 0, true)
    socket.start(b)
    test.eq(#socket.read(b, 16 * MIB), 16 * MIB)
    test.eventually(function() return last == 0 end)
    test.eq(socket.unsent(a), 0)
end)

test.case("a peer that takes nothing is cut off, also during a close", {
    config = { socket_stall_timeout = 0.2 },
}, function()
    local open, closed = loopback.pair(true), (loopback.pair(true))
    socket.write(open, ("x"):rep(16 * MIB))
    socket.write(closed, ("x"):rep(16 * MIB))
    socket.close(closed)
    test.eq(socket.read(open), false)
    test.eventually(function() return socket.unsent(closed) == nil end)
    test.logged "the peer has stopped reading"
end)

test.case("a stall timeout of 0 is none", { config = { socket_stall_timeout = 0 } }, function()
    local a, b = loopback.pair(true)
    socket.write(a, ("x"):rep(16 * MIB))
    skynet.sleep(35)
    test.ok(socket.read(socket.start(b), 16 * MIB))
end)

test.case("a client that floods is paused, and loses nothing", function()
    local flooder, flooded = loopback.pair()
    local payload = test.bytes(MIB + 7):rep(24):sub(1, 24 * MIB)
    socket.write(flooder, payload)
    test.eventually(function() return not loopback.report(flooded).reading end)
    still_works(loopback.pair())
    test.ok(loopback.report(flooded).read < MIB)
    for at = 1, #payload, MIB do
        test.ok(socket.read(flooded, MIB) == payload:sub(at, at + MIB - 1))
    end
end)

test.case("limit closes a connection whose line is too long, and no other", function()
    local a, b = loopback.pair()
    socket.limit(b, 8)
    local reader = test.async(function()
        return socket.readline(b), socket.readline(b), socket.readline(b)
    end)
    skynet.yield()
    socket.write(a, "12345678\nshort\n123456789")
    test.eq({ reader:join() }, { "12345678", "short", false, "123456789" })
    test.eq(socket.read(a), false)
    test.logged "socket buffer overflow"
end)

test.case("at the descriptor limit the node idles, warns once and resumes", function()
    local node = test.node { prefix = { "prlimit", "--nofile=32:64" } }
    local port = node:run(function() return (loopback.serve(loopback.echo)) end)
    local clients = {}
    for i = 1, 80 do
        clients[i] = loopback.connect(port)
    end
    node:logged "cannot accept on 127.0.0.1:%d+: Too many open files %(the descriptor limit is 64%)"
    local before = node:cpu()
    skynet.sleep(50)
    test.ok(node:cpu() - before < 0.2, "it does not spin")
    for _, client in ipairs(clients) do
        still_works(client, client)
        socket.close(client)
    end
    test.eq(select(2, node:output():gsub("cannot accept", "")), 1)
end)

test.case("clients are accepted and answered during an endless broadcast", function()
    local node = test.node()
    local echo_port, news_port = node:run(function()
        local audience, news = {}, ("n"):rep(200)
        skynet.fork(function()
            while true do
                for _, id in ipairs(audience) do
                    if socket.unsent(id) == 0 then
                        socket.write(id, news)
                    end
                end
                skynet.yield()
            end
        end)
        return loopback.serve(loopback.echo),
            (loopback.serve(function(id) table.insert(audience, id) end))
    end)
    for _ = 1, 20 do
        local id = loopback.connect(news_port)
        test.eq(socket.read(id, 200), ("n"):rep(200))
        skynet.fork(function() while socket.read(id) do end end)
    end
    for _ = 1, 20 do
        local client = loopback.connect(echo_port)
        still_works(client, client)
    end
end)

-- SOCKET_CLIENTS sets their number.
test.case("huge reads and writes are whole, and their memory goes back", function()
    local node = test.node()
    local before = node:rss()
    node:run(function()
        local a, b = loopback.pair()
        for _, size in ipairs { 40 << 20, 30 << 20, 36 << 20 } do
            local payload = test.bytes(size >> 10):rep(1 << 10)
            socket.write(a, payload)
            test.ok(socket.read(b, size) == payload)
            collectgarbage()
        end
    end)
    node:run(function() collectgarbage() end)
    if not (test.build:find "address" or test.build:find "thread") then
        test.eventually(function() return node:rss() - before < 24 << 20 end)
    end
end)

test.case("many clients are held and served, in little memory", function()
    local count, node = tonumber(os.getenv "SOCKET_CLIENTS") or 900, test.node()
    local port = node:run(function() return (loopback.serve(loopback.echo)) end)
    local function lua_kib()
        collectgarbage()
        return collectgarbage "count"
    end
    local clients, before = {}, node:run(lua_kib)
    for i = 1, count do
        clients[i] = loopback.connect(port)
        socket.write(clients[i], i .. "\n")
    end
    for i, client in ipairs(clients) do
        test.eq(socket.readline(client), tostring(i))
    end
    test.ok((node:run(lua_kib) - before) / count < 2, "a client costs little but its coroutine")
end)
