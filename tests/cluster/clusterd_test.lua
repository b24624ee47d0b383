-- Programs that go around skynet.cluster.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"

test.defaults { real_time = true }

test.case("a sender takes requests that are packed already", function()
    local _, handle = probe.node "db"
    local sender = cluster.get_sender "db"
    test.eq(cluster.get_sender "db", sender)
    skynet.send(sender, "lua", "push", handle, skynet.pack("note", 1))
    skynet.send(sender, "lua", "push", "@probe", skynet.packstring("note", 2))
    test.eq(skynet.call(sender, "lua", "req", ".probe", skynet.pack "notes"), { 1, 2 })
    test.eq(skynet.call(sender, "lua", "req", 0, skynet.pack "probe"), handle)
    test.raises("failing on request", skynet.call, sender, "lua", "req", handle, skynet.pack "fail")
end)

test.case("clusterd does what the module does", function()
    local function clusterd(...) return skynet.call(skynet.uniqueservice "clusterd", "lua", ...) end
    local host, port = clusterd("listen", "localhost", 0)
    test.eq(host, "localhost")
    clusterd("reload", { me = "127.0.0.1:" .. port, other = test.address() })
    test.eq(clusterd "senders", {})

    local handle = probe.start()
    clusterd("register", "probe", handle)
    clusterd("register", "caller")
    test.eq({ clusterd("queryname", "probe"), clusterd("queryname", "caller") }, { handle, skynet.self() })
    test.eq(skynet.call(clusterd("proxy", "me@probe"), "lua", "who"), handle)
    test.eq(clusterd "senders", { me = cluster.get_sender "me" })
    clusterd("unregister", "probe")
    test.eq(clusterd("queryname", "probe"), nil)
    clusterd("listen", "other")
    test.raises("no command socket", clusterd, "socket")
end)
