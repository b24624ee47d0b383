local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"
require "skynet.manager"

test.defaults { real_time = true }

test.case("a call reaches a handle, a local name or a registered name", function()
    local _, handle = probe.node "db"
    for _, address in ipairs { handle, ".probe", "@probe", (":%08x"):format(handle) } do
        test.eq(cluster.call("db", address, "who"), handle)
        test.eq(table.pack(cluster.call("db", address, "echo", nil, 1.0, { 2 }, nil)),
            { nil, 1.0, { 2 }, n = 4 })
    end
    test.eq(table.pack(cluster.call("db", handle, "echo")), { n = 0 })
    test.eq(cluster.query("db", "probe"), handle)

    local jobs = {}
    for _, size in ipairs { 32768, 65536, 100001, 3000000 } do
        jobs[size] = test.async(cluster.call, "db", "@probe", "echo", test.bytes(size))
    end
    for size, job in pairs(jobs) do test.ok(job:join() == test.bytes(size)) end
end)

test.case("services that use the same session get their own replies", function()
    probe.node "db"
    local jobs = {}
    for i = 1, 8 do
        local caller = test.server {
            ask = function() return cluster.call("db", "@probe", "hold", i) end,
        }
        jobs[i] = test.async(skynet.call, caller, "lua", "ask")
    end
    for i = 8, 1, -1 do
        test.eventually(function() return cluster.call("db", "@probe", "holding", i) end)
        cluster.send("db", "@probe", "release", i)
    end
    for i = 1, 8 do test.eq(jobs[i]:join(), i) end
end)

test.case("an error names the target, the node and the kind of failure", function()
    local db = probe.node "db"
    local held = probe.park("db", "key")
    test.raises("^call failed: @probe on node db: .*probe.lua:%d+: failing on request",
        cluster.call, "db", "@probe", "fail")
    test.raises("^call failed: @nobody on node db: no such service", cluster.call, "db", "@nobody")
    test.raises("^call failed: .nobody on node db: no such service", cluster.call, "db", ".nobody")
    test.raises("^call failed: :00fffffe on node db: no such service", cluster.call, "db", 0xfffffe)
    test.raises("node db: no such service: @nobody", cluster.query, "db", "nobody")
    cluster.send("db", "@nobody", "echo")
    test.eq(held.done, false)

    db:kill()
    test.raises("^call failed: @probe on node db: .*outcome unknown", held.join, held)
    test.raises("^call failed: @probe on node db: .*not sent", cluster.call, "db", "@probe", "who")
end)

test.case("bad arguments raise in the sender", { config = { max_message = "64KiB" } }, function()
    probe.node "db"
    test.raises("a node's name", cluster.call, nil, "@probe")
    test.raises("a node's name", cluster.send, "", "@probe")
    test.raises("a handle or a name", cluster.call, "db", {})
    test.raises("not a handle", cluster.send, "db", -1)
    test.raises("too long", cluster.call, "db", ("x"):rep(300))
    test.raises("is a function", cluster.call, "db", "@probe", "echo", print)
    test.raises("max_message", cluster.send, "db", "@probe", "note", ("x"):rep(70000))
    test.raises("node@name", cluster.proxy, "db")
    test.eq(cluster.call("db", "@probe", "notes"), {})
end)

test.case("calltimeout gives up, and drops the late reply", function()
    probe.node "db"
    test.eq(cluster.calltimeout(2000, "db", "@probe", "echo", 1), 1)
    test.raises("@probe on node db: .*time", cluster.calltimeout, 2, "db", "@probe", "hold", "key")
    cluster.call("db", "@probe", "release", "key")
    test.eq(cluster.call("db", "@probe", "echo", 2), 2)
    test.raises("on node later: .*time", cluster.calltimeout, 2, "later", "@probe", "echo")
end)

test.case("a registered name is one service's, and goes with it", function()
    local db, first = probe.node "db"
    local second = db:run(probe.start)
    test.raises("belongs to", db.run, db, cluster.register, "probe", second)
    db:run(cluster.unregister, "probe")
    db:run(cluster.unregister, "probe")
    test.raises("no such service", cluster.call, "db", "@probe", "who")

    db:run(cluster.register, "probe", second)
    test.eq(cluster.call("db", "@probe", "who"), second)
    test.raises(cluster.call, "db", "@probe", "exit")
    test.raises("no service", db.run, db, cluster.register, "probe", second)
    db:run(cluster.register, "probe", first)
    test.eq(cluster.query("db", "probe"), first)

    db:run(cluster.register, "renamed", first)
    test.eq(cluster.query("db", "renamed"), first)
    test.raises("no such service", cluster.query, "db", "probe")
end)

test.case("every node calls every node and itself", function()
    local nodes = { test.cluster(3) }
    for _, node in ipairs(nodes) do node:run(probe.start, "probe") end
    for i, node in ipairs(nodes) do
        node:run(function()
            for other = 1, 3 do cluster.call("node" .. other, "@probe", "note", i) end
        end)
    end
    for _, node in ipairs(nodes) do
        test.eq(node:run(skynet.call, ".probe", "lua", "notes"), { 1, 2, 3 })
    end
end)

test.case("a node listens on a port that the system picks", function()
    local host, port = cluster.open(0)
    test.eq(host, "0.0.0.0")
    local handle = probe.start "probe"
    cluster.reload { me = "127.0.0.1:" .. port, again = "localhost:" .. port, off = false }
    test.eq(cluster.call("me", "@probe", "who"), handle)
    test.eq(cluster.call("again", "@probe", "who"), handle)
    test.raises("in use", cluster.open, port)
    test.raises("nobody is not in", cluster.open, "nobody")
    test.raises("marked down", cluster.open, "off")
end)

test.case("two meshes with the same ids call each other", function()
    local _, left = test.mesh(2)
    local right_master, right = test.mesh(2)
    local address, handle = probe.offer(right)
    local beyond = right_master:run(function()
        local service = probe.start()
        skynet.name("BEYOND", service)
        return service
    end)
    right:run(function() require("skynet.harbor").queryname "BEYOND" end)
    left:run(function()
        cluster.reload { other = address }
        test.eq(cluster.call("other", handle, "who"), handle)
        test.eq(cluster.call("other", beyond, "who"), beyond)
        test.eq(cluster.call("other", "BEYOND", "who"), beyond)
    end)
end)

test.case("a datacenter is shared only by a node that opens it", function()
    local datacenter = require "skynet.datacenter"
    local db = probe.node "db"
    local remote = cluster.datacenter "db"
    test.raises("no such service", remote.get, "flag")

    db:run(cluster.opendatacenter)
    local waiting = test.async(remote.wait, "flags", "double_xp")
    db:run(datacenter.set, "flags", "double_xp", true)
    test.eq(waiting:join(), true)
    remote.set("motd", "hello")
    test.eq(db:run(datacenter.get, "motd"), "hello")
    test.eq(datacenter.get "motd", nil)
end)

test.case("a name for a service elsewhere in the mesh can be given to its successor", function()
    local a, b = test.mesh(2)
    cluster.reload { mesh = (probe.offer(a)) }
    for _ = 1, 2 do
        local handle = b:run(probe.start)
        a:run(cluster.register, "far", handle)
        test.eq(cluster.call("mesh", "@far", "who"), handle)
        test.raises(cluster.call, "mesh", "@far", "exit")
    end
end)
