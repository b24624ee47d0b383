local loopback = require "loopback"
local skynet = require "skynet.manager"
local socket = require "skynet.socket"
local test = require "skynet.test"

test.defaults { real_time = true }

local function new_holder()
    return test.server {
        start = socket.start,
        write = socket.write,
        readline = socket.readline,
        abandon = socket.abandon,
        listen = function()
            local listener, _, port = socket.listen("127.0.0.1", 0)
            local first
            socket.start(listener, function(id) first = first or id end)
            local client = loopback.connect(port)
            socket.abandon(client)
            return port, client, test.eventually(function() return first end)
        end,
    }
end

test.case("any service may write, and a hand-over keeps the unread input", function()
    local a, b = loopback.pair()
    local heir = new_holder()
    skynet.call(heir, "lua", "write", b, "not the owner\n")
    test.eq(socket.readline(a), "not the owner")
    socket.write(a, "login\nfirst request\n")
    socket.close(a)
    test.eq(socket.readline(b), "login")
    test.eventually(function() return socket.disconnected(b) end)
    socket.abandon(b)
    test.eq(socket.invalid(b), true)
    test.eq(skynet.call(heir, "lua", "start", b), b)
    test.eq(skynet.call(heir, "lua", "readline", b), "first request")
    test.eq(skynet.call(heir, "lua", "readline", b), false)
end)

test.case("a read that an abandon has ended leaves the next reader alone", function()
    local a, b = loopback.pair()
    local first = test.async(socket.read, b, 1)
    skynet.yield()
    skynet.fork(socket.write, a, "x")
    socket.abandon(b)
    test.eq(socket.read(socket.start(b), 1), "x")
    test.eq({ first:join() }, { false, "" })
end)

test.case("a service's sockets close when it ends, after what it wrote", function()
    local a, b = loopback.pair(true)
    local holder = new_holder()
    local port = skynet.call(holder, "lua", "listen")
    local payload = test.bytes(100003):rep(80)
    skynet.call(holder, "lua", "start", b)
    skynet.call(holder, "lua", "write", b, payload)
    skynet.kill(holder)
    test.ok(socket.readall(a) == payload)
    test.eventually(function() return not socket.open("127.0.0.1", port) end, "the port closes")
end)

test.case("a client that nobody starts goes with the service that accepted it", function()
    local holder = new_holder()
    local _, client = skynet.call(holder, "lua", "listen")
    socket.start(client)
    skynet.kill(holder)
    test.eq(socket.read(client), false)
end)

test.case("an abandoned or taken connection outlives its last owner", function()
    local holder = new_holder()
    local a, abandoned = loopback.pair(true)
    local c, taken = loopback.pair(true)
    skynet.call(holder, "lua", "start", abandoned)
    skynet.call(holder, "lua", "abandon", abandoned)
    skynet.call(holder, "lua", "start", taken)
    socket.start(taken)
    skynet.kill(holder)
    socket.write(a, "one\n")
    socket.write(c, "two\n")
    skynet.sleep(130)
    test.eq(socket.start(abandoned), abandoned)
    test.eq({ socket.readline(abandoned), socket.readline(taken) }, { "one", "two" })
end)

test.case("an abandoned connection that nobody starts closes after its peer", function()
    local a, b = loopback.pair()
    socket.abandon(b)
    socket.close(a)
    test.eventually(function() return #socket.netstat() == 0 end)
    test.eq((socket.start(b)), nil)
end)

test.case("close_fd closes a client that was never started", function()
    local a, b = loopback.pair(true)
    test.raises("use socket.close", socket.close_fd, a)
    socket.write(b, "go away")
    socket.close_fd(b)
    test.eq(socket.readall(a), "go away")
end)

test.case("a node that stops or exits first sends what was written", function()
    local payload = test.bytes(100003):rep(80)
    for _, how in ipairs { "stop", "exit" } do
        local node = test.node()
        local client = loopback.connect(node:run(function()
            return (loopback.serve(function(id)
                socket.write(id, "hello ")
                socket.write(id, how == "stop" and test.bytes(100003):rep(80) or "again")
                if how == "exit" then
                    os.exit(0)
                end
            end))
        end))
        test.eq(socket.read(client, 6), "hello ")
        if how == "stop" then
            node:run(skynet.yield)
            node:signal "TERM"
        end
        test.ok(socket.readall(client) == (how == "stop" and payload or "again"), how)
        test.eq(node:wait(), 0)
    end
end)

test.case("the console launches services from a pipe or a file", function()
    test.write("hello.lua", [[
        local skynet, word = require "skynet", ...
        skynet.start(function() skynet.error("hello " .. word) end)]])
    test.write("node.conf", 'start = "console"\nluaservice = "./?.lua"\nharbor = 0\n')
    test.write("commands", "\u{FEFF}hello one\r\n\r\nmissing\r\nhello two")
    for _, command in ipairs { 'exec "$0" node.conf < commands', 'exec "$0" node.conf' } do
        local node = test.process {
            "sh", "-c", command, test.executable, input = test.read "commands",
        }
        node:logged "hello one.*console:.*missing.*hello two"
        test.eq(node:stop(), 0)
    end
end)

test.case("a C service serves TCP and UDP, until it is killed", {
    config = { cpath = test.build .. "/tests/socket/?.so" },
}, function()
    local port, reply = test.port(), nil
    local echo = test.ok(skynet.launch("echo", port))
    local client = loopback.connect(port)
    socket.write(client, "stream")
    test.eq(socket.read(client, 6), "stream")
    socket.write(socket.udp_dial("127.0.0.1", port, function(data) reply = data end), "datagram")
    test.eq(test.eventually(function() return reply end), "datagram")
    skynet.kill(echo)
    test.eq(socket.read(client), false)
end)
