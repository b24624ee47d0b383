local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"
require "skynet.manager"

test.defaults { real_time = true }

test.case("a proxy is a local address for call and send", function()
    local _, handle = probe.node "db"
    local proxy = cluster.proxy("db", handle)
    test.eq(cluster.proxy("db", tostring(handle)), proxy)
    skynet.send(proxy, "lua", "note", "sent")
    test.eq(skynet.call(proxy, "lua", "notes"), { "sent" })
    test.raises("on node db: .*failing on request", skynet.call, proxy, "lua", "fail")

    test.eq(cluster.proxy "db@probe", cluster.proxy("db", "@probe"))
    test.eq(skynet.call(cluster.proxy "db@probe", "lua", "who"), handle)
    test.eq(skynet.call(cluster.proxy "db.probe", "lua", "who"), handle)

    skynet.kill(proxy)
    test.eq(skynet.call(cluster.proxy("db", handle), "lua", "who"), handle)
end)

test.case("a request can be passed on through a proxy, and to a third node", function()
    local _, handle, address = probe.node "db"
    local middle = probe.node "middle"
    middle:run(function()
        cluster.reload { db = address }
        cluster.register("onward", cluster.proxy "db@probe")
    end)
    test.eq(cluster.call("middle", "@onward", "who"), handle)
    test.raises("failing on request", cluster.call, "middle", "@onward", "fail")
end)

test.case("names and proxies find the right service after a restart", function()
    local db, old, address = probe.node "db"
    local by_name, by_handle = cluster.proxy "db@probe", cluster.proxy("db", old)
    test.eq(skynet.call(by_name, "lua", "who"), old)

    db:restart()
    db:run(function()
        for _ = 1, 5 do probe.start() end
    end)
    local _, new = probe.offer(db, address)
    test.eq(test.eventually(function() return skynet.call(by_name, "lua", "who") end), new)
    test.eq(cluster.call("db", ".probe", "who"), new)
    test.raises("no such service", cluster.call, "db", old, "who")
    test.raises("no such service", skynet.call, by_handle, "lua", "who")
end)

test.case("watching a proxy reports its service's end, or its node's loss", function()
    local db = probe.node "db"
    local brief = db:run(probe.start)
    local ended = {}
    skynet.watch(cluster.proxy("db", brief), function() ended[#ended + 1] = "service" end)
    skynet.watch(cluster.proxy "db@probe", function() ended[#ended + 1] = "node" end)
    cluster.call("db", brief, "echo")
    test.eq(ended, {})

    cluster.send("db", brief, "exit")
    test.eventually(function() return ended[1] end)
    db:kill()
    test.eventually(function() return ended[2] end)
    test.eq(ended, { "service", "node" })
end)

test.case("a watch that is cancelled leaves nothing on the other node", function()
    local db = probe.node "db"
    local brief, ended = db:run(probe.start), false
    local proxy = cluster.proxy("db", brief)
    skynet.call(proxy, "lua", "echo")
    for _ = 1, 10 do skynet.cancel(skynet.watch(proxy, test.fail)) end
    skynet.watch(proxy, function() ended = true end)
    cluster.send("db", brief, "exit")
    test.eventually(function() return ended end)
    cluster.call("db", "@probe", "echo")
    test.eq(cluster.nodes().db.links[1].messages_received, 3)
end)

test.case("watching the source of a request reports its node's loss", function()
    local client, lost = test.node(), false
    local address = test.address()
    cluster.reload { server = address }
    cluster.register "server"
    cluster.open "server"
    skynet.dispatch("lua", function(_, source)
        skynet.watch(source, function() lost = true end)
        test.raises("no such service", skynet.call, source, "lua", "hello")
        skynet.retpack()
    end)
    client:run(function()
        cluster.reload { server = address }
        cluster.call("server", "@server")
    end)
    test.eq(lost, false)
    client:stop()
    test.eventually(function() return lost end)
end)

test.case("proxies for services that have ended are collected", function()
    local _, handle = probe.node "db"
    local living, gone = cluster.proxy("db", handle), {}
    for i = 1, 2000 do
        gone[i] = cluster.proxy("db", (handle + 1000 + i) % 0xffffff + 1)
        test.raises("no such service", skynet.call, gone[i], "lua")
    end
    local left = 0
    for _, proxy in ipairs(gone) do
        local _, cause = pcall(skynet.call, proxy, "lua")
        left = left + (cause:find "on node db" and 1 or 0)
    end
    test.ok(left < 300, left .. " proxies are left")
    test.eq(skynet.call(living, "lua", "who"), handle)
end)

test.case("a snax service is called through a proxy", function()
    local options = { config = { snax = test.here .. "/snax/?.lua" } }
    local db, client = test.node(options), test.node(options)
    local address = probe.offer(db)
    db:run(function() require("skynet.snax").uniqueservice "tally" end)
    client:run(function()
        cluster.reload { db = address }
        local tally = cluster.snax("db", "tally")
        tally.post.add(2)
        tally.post.add(3)
        test.eq(tally.req.total(), 5)
    end)
end)

test.case("a trace follows a call to the other node", function()
    local db = probe.node "db"
    test.async(function()
        skynet.trace "errand"
        cluster.call("db", "@probe", "echo")
    end):join()
    test.ok(db:logged "<TRACE [^>]+>")
end)

-- As when the nodes of a system are all run in one process.
local function open_here(...)
    for _, name in ipairs { ... } do
        cluster.reload { [name] = test.address() }
        cluster.open(name)
    end
end

test.case("proxies that stay on one node are followed, but not round a circle", function()
    open_here("front", "back")
    local handle = probe.start "hop0"
    for hop = 1, 8 do
        cluster.register("hop" .. hop, cluster.proxy(hop % 2 == 0 and "front" or "back", "@hop" .. hop - 1))
    end
    for _ = 1, 2 do test.eq(cluster.call("front", "@hop8", "who"), handle) end

    cluster.register("hen", cluster.proxy "front@egg")
    cluster.register("egg", cluster.proxy "back@hen")
    test.raises("no such service", cluster.call, "front", "@hen", "who")

    -- While their sender waits for a dial, its messages are passed on by the loop.
    cluster.reload { absent = test.address() }
    cluster.send("absent", "@nobody")
    test.raises("no such service", cluster.call, "front", "@hen", "who")
    test.eq(cluster.call("front", "@hop8", "who"), handle)
end)

test.case("a global name that messages wait for can be given to a proxy", function()
    open_here "here"
    local handle = probe.start "probe"
    skynet.name("REAL", handle)
    cluster.call("here", "@probe", "who")
    skynet.send("ALIAS", "lua", "note", "waited")
    skynet.name("ALIAS", cluster.proxy("here", "REAL"))
    test.eq(skynet.call("ALIAS", "lua", "notes"), { "waited" })

    local circular = test.async(skynet.call, "ITSELF", "lua", "who")
    skynet.yield()
    skynet.name("ITSELF", cluster.proxy("here", "ITSELF"))
    test.raises("no such service", circular.join, circular)
end)

test.case("a name is given to a proxy while a first dial lets go of messages for it", function()
    local address = test.address()
    cluster.reload { here = address }
    cluster.open "here"
    skynet.name("REAL", probe.start "probe")
    for round = 1, 10 do
        local node, alias = "here" .. round, "ALIAS" .. round
        cluster.reload { [node] = address }
        for _ = 1, 3000 do
            skynet.send(alias, "lua", "who")
        end
        local proxy = cluster.proxy(node, "REAL")
        for _ = 1, 100 do
            cluster.send(node, alias, "who")
        end
        skynet.name(alias, proxy)
        test.eq(skynet.call(alias, "lua", "who"), skynet.call("REAL", "lua", "who"))
    end
end)
