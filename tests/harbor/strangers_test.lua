-- What reaches a node's link port without its secret, and where that secret comes from.
local skynet = require "skynet"
local socket = require "skynet.socket"
local test = require "skynet.test"

local OLD, NEW = ("0d"):rep(32), ("e7"):rep(32)

local function start_echo()
    return test.server { echo = function(x) return x end }
end

local function check_call(from, to)
    test.eq(from:run(skynet.call, to:run(start_echo), "lua", "echo", 7), 7)
end

local function count(text, pattern)
    return select(2, text:gsub(pattern, ""))
end

-- Returns all that the node answers before it closes.
local function intrude(node, bytes)
    local id = assert(socket.open(node.address))
    socket.write(id, bytes)
    local answer = socket.readall(id)
    socket.close(id)
    return answer or ""
end

test.case("HTTP, noise and another version are refused, each in one line", function()
    local a, b = test.mesh(2)
    for _ = 1, 20 do
        test.eq(intrude(b, "GET / HTTP/1.1\r\nHost: b\r\n\r\n"), "")
        test.eq(intrude(b, test.bytes(3000)), "")
    end
    test.eq(intrude(b, "SKYH\9\0"), "SKYH\2\0")
    b:logged "protocol version 9, and this node version 2"
    test.eq(count(b:output(), "not a skyharbor node"), 1)
    test.contains(b:output(), "it speaks HTTP")
    check_call(a, b)
end)

test.case("1,000 idle connections are shed, and keep no node out", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end })
    local descriptors, rss = a:descriptors(), a:rss()
    for _ = 1, 1000 do assert(socket.open(a.address)) end
    a:logged "did not finish the handshake"
    test.ok(a:descriptors() <= descriptors + 257)
    test.ok(a:rss() - rss < 16 << 20)
    b:start()
    check_call(b, a)
    test.eventually(function() return a:descriptors() < descriptors + 10 end)
    test.eq(count(a:output(), "did not finish the handshake"), 1)
end)

test.case("a node with another secret is told where its own is, and neither shows one", function()
    local a, b = test.mesh(2, {
        config = function(id) return { secret = id == 1 and OLD or NEW } end,
        late = function(id) return id == 2 end,
    })
    b:launch()
    a:logged "refused a %a+ connection from 127.0.0.1:%d+: it has a different secret"
    b:logged "it has a different secret; give every node the one in this node's `secret`"
    test.eq(a:run(skynet.getenv, "secret"), nil)
    test.eq(count(a:output() .. b:output(), "0d0d0d") + count(b:output(), "e7e7e7"), 0)
end)

test.case("with no secret set, a private file is made once a link is needed", function()
    local home = test.folder()
    local options = { config = { secret = test.UNSET }, env = { XDG_CONFIG_HOME = home } }
    local path = home .. "/skyharbor/secret"
    test.node(options)
    test.eq(test.read(path), nil)
    check_call(test.mesh(2, options))
    test.match(test.read(path), "^" .. ("%x"):rep(64) .. "\n$")
    test.eq(test.execute { "stat", "-c", "%a", path }, "600\n")
end)

test.case("editing secret_file rotates the secret of running nodes", function()
    local path = test.write("secret", OLD .. "\r\n")
    local a, b, c = test.mesh(3, {
        config = { secret = test.UNSET, secret_file = path },
        late = function(id) return id == 3 end,
    })
    test.write(path, "# rotated\n" .. NEW .. "\n")
    c:start()
    check_call(c, b)
    check_call(a, b)

    test.write(path, "")
    c.config.secret_file = test.write("copy", NEW)
    c:restart()
    a:logged "must be 64 hex digits.*the earlier secret stays in use"
    check_call(a, c)
end)

test.case("a bad secret stops the node with the cause, and is not shown", function()
    local config = test.write("bad.conf", 'start = "main"\nsecret = "hunter2"\n')
    local output, status = test.execute { test.executable, config }
    test.eq(status, 1)
    test.contains(output, "secret must be 64 hex digits")
    test.eq(count(output, "hunter2"), 0)
end)
