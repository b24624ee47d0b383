local loopback = require "loopback"
local skynet = require "skynet"
local socket = require "skynet.socket"
local socketdriver = require "skynet.socketdriver"
local test = require "skynet.test"

test.defaults { real_time = true }

test.case("listen gives its address, and accept the peer's, over IPv4 and IPv6", function()
    for _, host in ipairs { "127.0.0.1", "::1" } do
        local ok, listener, bound, port = pcall(socket.listen, host, 0)
        if not ok and host == "::1" then
            test.skip(listener)
        end
        test.eq(bound, host)
        local accepted, peer
        socket.start(listener, function(...) accepted, peer = ... end)
        local client = test.ok(socket.open((host == "::1" and "[::1]" or host) .. ":" .. port))
        socket.write(client, "before start")
        test.eventually(function() return accepted end)
        test.eq(peer:match "^(.*):%d+$", host)
        test.eq(socket.start(accepted), accepted)
        test.eq(socket.read(accepted, 12), "before start")
        test.eq(socket.dialed(), host)
    end
end)

test.case("errors name the address and the reason", function()
    local port = test.port()
    test.eq({ socket.open("127.0.0.1", port) },
        { nil, ("cannot connect to 127.0.0.1:%d: Connection refused"):format(port) })
    local _, listener = loopback.serve(socket.close, port)
    test.raises("cannot listen on 127.0.0.1:" .. port .. ": Address already in use",
        socket.listen, "127.0.0.1", port)
    socket.close(listener)
    test.ok(socket.listen("127.0.0.1", port), "the port is free when close returns")
    for _, address in ipairs { "a", "::1:80", "[::1", "[::1]x:80", "a:", "a:-1", "a:65536" } do
        test.contains(test.raises(socket.open, address), '"' .. address .. '"')
    end
    test.raises("is 70000, not from 0 to 65535", socket.open, "127.0.0.1", 70000)
    test.raises("socket 999 is closed", socket.read, 999)
    test.eq({ socket.start(999) }, { nil, "invalid socket" })
    test.eq(socket.write(999, "x"), false)
end)

test.case("open gives up after its timeout", function()
    local listener, _, port = socket.listen("127.0.0.1", 0, 1)
    local id, reason
    for _ = 1, 5 do
        id, reason = socket.open("127.0.0.1", port, 10)
        if not id then break end
    end
    test.eq(reason, ("cannot connect to 127.0.0.1:%d: timed out"):format(port))
    test.eq(loopback.report(listener).accept, 0)
end)

test.case("read waits for its size, or takes what is there", function()
    local a, b = loopback.pair()
    local reader = test.async(socket.read, b, 5)
    socket.write(a, "ab\0")
    loopback.arrived(b, 3)
    test.eq(reader.done, false)
    test.raises("being read by another coroutine", socket.read, b, 4)
    socket.write(a, { "d", "e", 6 })
    test.eq(reader:join(), "ab\0de")
    test.eq({ socket.read(b, 0), socket.read(b) }, { "", "6" })
    socket.write(a, socketdriver.str2p "block")
    test.eq({ socket.block(b), socket.read(b, 5) }, { true, "block" })
    test.eq({ socket.header "\1\2", socket.header "\255\0\0\0" }, { 258, 0xff000000 })
    test.raises("negative", socket.read, b, -1)
    test.raises("item 2 is not a string", socket.write, a, { "x", {} })
end)

test.case("skynet.wakeup cuts a read short, and loses nothing", function()
    local a, b = loopback.pair()
    socket.write(a, "half")
    loopback.arrived(b, 4)
    skynet.fork(skynet.wakeup, (coroutine.running()))
    test.eq({ socket.readline(b) }, { false, "" })
    socket.write(a, " line\n")
    test.eq(socket.readline(b), "half line")
end)

test.case("readline finds a separator that arrives in pieces", function()
    local a, b = loopback.pair()
    socket.write(a, "one\r\n\nlone\rreturn\r")
    test.eq({ socket.readline(b), socket.readline(b) }, { "one\r", "" })
    local reader = test.async(socket.readline, b, "\r\n")
    loopback.arrived(b, 18)
    socket.write(a, "\n")
    test.eq(reader:join(), "lone\rreturn")
    local long = ("\r"):rep(8 << 20)
    socket.write(a, long .. "\r\nrest")
    test.ok(socket.readline(b, "\r\n") == long)
    test.eq(socket.read(b, 4), "rest")
end)

test.case("after the peer closes, reads drain and then give false and the rest", function()
    local a, b = loopback.pair()
    local closed = {}
    socket.onclose(a, function(id) closed[#closed + 1] = id end)
    socket.onclose(b, function(id) closed[#closed + 1] = -id end)
    socket.write(a, "line\n1234tail")
    socket.close(a)
    test.eq({ socket.invalid(a), closed[1] }, { true, a })
    test.eventually(function() return socket.disconnected(b) end)
    test.eq({ socket.invalid(b), socket.readline(b), socket.read(b, 4) }, { false, "line", "1234" })
    test.eq({ socket.read(b, 5) }, { false, "tail" })
    test.eq({ socket.readline(b) }, { false, "" })
    test.eq({ socket.readall(b), socket.block(b) }, { false, false })
    socket.close(b)
    test.eq(closed, { a, -b })
end)

test.case("a reader gets the tail even when onclose closes the socket", function()
    local a, b = loopback.pair()
    socket.onclose(b, socket.close)
    local reader = test.async(socket.readall, b)
    socket.write(a, "last words")
    socket.close(a)
    test.eq(reader:join(), "last words")
    test.eventually(function() return socket.invalid(b) end)
end)

test.case("close delivers all that was written, though input is unread", function()
    local a, b = loopback.pair()
    local payload = test.bytes(100003):rep(120)
    socket.pause(a)
    socket.write(b, ("unread"):rep(100000))
    socket.write(a, payload)
    socket.write(a, "end")
    socket.close(a)
    test.eq(socket.write(a, "too late"), false)
    test.ok(socket.readall(b) == payload .. "end")
end)

test.case("a farewell follows all else, unless the socket is shut down", function()
    local a, b = loopback.pair(true)
    socket.farewell(a, function() return "bye" end)
    socket.sendlimit(a, 1)
    socket.lwrite(a, ("x"):rep(8 << 20))
    socket.close(a)
    test.eq(socket.readall(socket.start(b)):sub(8 << 20), "xbye")
    test.eq(socket.received(b), (8 << 20) + 3)

    local farewells = { shutdown = function() return "bye" end, close = function() error {} end }
    for how, compose in pairs(farewells) do
        a, b = loopback.pair()
        socket.farewell(a, compose)
        socket[how](a)
        socket.close(a)
        test.eq({ socket.read(b) }, { false, "" })
    end
    test.logged "farewell: failed"
end)

test.case("a long read that the peer cuts short gives what came", function()
    local a, b = loopback.pair()
    local payload, reader = test.bytes(100003):rep(50), test.async(socket.read, b, 1 << 50)
    socket.write(a, payload)
    socket.close(a)
    local whole, rest = reader:join()
    test.ok(whole == false and rest == payload)
end)

test.case("write overtakes lwrite, and neither splits a piece", function()
    local a, b = loopback.pair(true)
    local size, count = 300000, 40
    for i = 1, count do
        socket.lwrite(a, string.pack("c1B", "L", i):rep(size // 2))
        socket.write(a, string.pack("c1B", "H", i):rep(size // 2))
    end
    socket.start(b)
    local seen, piece = { L = 0, H = 0 }, nil
    for _ = 1, 2 * count do
        piece = socket.read(b, size)
        test.ok(piece == piece:sub(1, 2):rep(size // 2))
        local kind = piece:sub(1, 1)
        seen[kind] = seen[kind] + 1
        test.eq(piece:byte(2), seen[kind])
    end
    test.eq(piece:sub(1, 1), "L")
end)

test.case("small and large writes keep their order, up to a shutdown", function()
    local a, b = loopback.pair()
    local pieces = {}
    for i = 1, 3000 do
        pieces[i] = (i .. ","):rep(i % 500 == 0 and 20000 or 1)
        socket.write(a, pieces[i])
    end
    local expected = table.concat(pieces)
    test.ok(socket.read(b, #expected) == expected)
    local own = test.async(socket.read, a, 1)
    skynet.yield()
    socket.write(a, "good")
    socket.write(a, "bye")
    socket.shutdown(a)
    test.eq({ own:join() }, { false, "" })
    test.eq(socket.readall(b), "goodbye")
end)

test.case("a peer that has finished sending still gets its reply", function()
    local port = loopback.serve(function(id)
        local request = socket.readall(id)
        skynet.sleep(1)
        socket.write(id, request:upper())
        socket.close(id)
    end)
    local nc = test.which "nc" or test.skip "nc is not installed"
    test.eq((test.execute { nc, "-N", "127.0.0.1", tostring(port), input = "all" }), "ALL")
end)

test.case("pause stops reading until a read has to wait", function()
    local a, b = loopback.pair()
    socket.pause(b)
    socket.write(a, "held")
    skynet.sleep(2)
    local report = loopback.report(b)
    test.eq({ report.reading, report.read }, { false, 0 })
    test.eq(socket.read(b, 4), "held")
end)

test.case("netstat describes every socket", function()
    local port, listener = loopback.serve(loopback.echo)
    local client = loopback.connect(port)
    socket.write(client, "12345")
    socket.read(client, 5)
    local own, listening = loopback.report(client), loopback.report(listener)
    test.eq({ own.type, own.address, own.peer, own.read, own.write, own.wbuffer, own.reading },
        { "TCP", skynet.self(), "127.0.0.1:" .. port, 5, 5, 0, true })
    test.eq({ listening.type, listening.sock, listening.accept }, { "LISTEN", own.peer, 1 })
end)

test.case("datagrams stay apart, and a reply finds the sender", function()
    local port, own_port = test.port(), test.port()
    local server, sender
    server = socket.udp(function(data, from)
        sender = { socket.udp_address(from) }
        socket.sendto(server, from, data:reverse())
    end, "127.0.0.1", port)
    local replies = {}
    local client = socket.udp(function(data) table.insert(replies, data) end, "127.0.0.1", own_port)
    test.eq(socket.write(client, "nowhere"), false)
    socket.udp_connect(client, "127.0.0.1", port)
    for _, data in ipairs { "a\0b", "", test.bytes(60000) } do
        test.ok(socket.write(client, data))
    end
    test.eventually(function() return #replies == 3 end)
    test.eq(replies, { "b\0a", "", test.bytes(60000):reverse() })
    test.eq(sender, { "127.0.0.1", own_port })
    test.eq(socket.write(client, test.bytes(70000)), false)
    test.logged("cannot send 70000 bytes to 127.0.0.1:" .. port .. ": Message too long")
    test.raises("not the address", socket.sendto, server, "\1short", "x")
    test.raises("Address already in use", socket.udp_listen, "127.0.0.1", port, print)
    socket.close(server)
    test.ok(socket.udp_listen("127.0.0.1", port, print))
end)

test.case("udp_connect gives a socket of the driver's a callback", function()
    local port, got = test.port(), nil
    local id = socketdriver.udp("127.0.0.1", port)
    socket.udp_connect(id, "127.0.0.1", port, function(data) got = data end)
    socket.write(id, "to itself")
    test.eq(test.eventually(function() return got end), "to itself")
    socket.close(id)
    test.ok(socket.invalid(id))
end)

test.case("datagrams go over IPv6", function()
    local port, got = test.port(), nil
    local ok, reason = pcall(socket.udp_listen, "::1", port, function(data, from)
        got = { data, (socket.udp_address(from)) }
    end)
    if not ok then
        test.skip(reason)
    end
    socket.write(socket.udp_dial("::1", port, print), "six")
    test.eq(test.eventually(function() return got end), { "six", "::1" })
end)
