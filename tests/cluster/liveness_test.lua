local skynet = require "skynet"
local cluster = require "skynet.cluster"
local socket = require "skynet.socket"
local test = require "skynet.test"
local probe = require "probe"

test.defaults { real_time = true }

local function state_of(name)
    return cluster.nodes()[name].state
end

local function await_state(name, state)
    test.eventually(function() return state_of(name) == state end, name .. " is " .. state)
end

test.case("a first connection is waited for", { config = { node_timeout = 30 } }, function()
    local address = test.address()
    cluster.reload { db = address }
    test.eq(state_of "db", "idle")
    local early = test.async(cluster.call, "db", "@probe", "who")
    await_state("db", "connecting")
    local _, handle = probe.offer(test.node(), address)
    test.eq(early:join(), handle)
end)

test.case("then calls fail at once, and lost sends are counted and logged once",
    { config = { node_timeout = 0.5 } }, function()
        local address = test.address()
        cluster.reload { db = address }
        test.raises("on node db: .*not sent", cluster.call, "db", "@probe", "who")
        test.eq(state_of "db", "down")
        test.raises("not sent", cluster.calltimeout, 40, "db", "@probe", "who")
        for i = 1, 100 do cluster.send("db", "@probe", "note", i) end
        test.eq(cluster.nodes().db.links[1].undelivered, 100)

        probe.offer(test.node(), address)
        await_state("db", "up")
        test.eq(cluster.call("db", "@probe", "notes"), {})
        test.logged "100 [^\n]*"
    end)

test.case("watch reports each change once", function()
    local db, _, address = probe.node "db"
    local events, cancelled = {}, 0
    cluster.watch(function(name, up, cause)
        test.eq(cause == nil, up)
        events[#events + 1] = name .. (up and " up" or " down")
    end)
    cluster.watch(function() cancelled = cancelled + 1 end)()
    local function await(count)
        test.eventually(function() return #events >= count end)
    end
    await(1)
    db:restart()
    await(2)
    probe.offer(db, address)
    await(3)
    cluster.reload { db = address }
    cluster.reload { db = false }
    await(4)
    test.eq(events, { "db up", "db down", "db up", "db down" })
    test.eq(cancelled, 0)
end)

test.case("a node that has just restarted can be called back at once", function()
    local db, _, address = probe.node "db"
    local own_address = test.address()
    cluster.reload { me = own_address }
    cluster.open "me"
    cluster.register("hall", test.server {
        enter = function() return cluster.call("db", "@probe", "who") end,
    })
    cluster.call("db", "@probe", "who")
    for _ = 1, 3 do
        db:restart()
        await_state("db", "down")
        db:run(function()
            local handle = probe.start "probe"
            cluster.reload { here = address, hall = own_address }
            cluster.open "here"
            test.eq(cluster.call("hall", "@hall", "enter"), handle)
        end)
    end
end)

test.case("an idle link is never silent", { config = { node_timeout = 1.5 } }, function()
    local _, _, address = probe.node("db", { config = { node_timeout = 1.5 } })
    local pieces = { [true] = 0, [false] = 0 }
    local relay = test.relay(address, function(_, outward)
        pieces[outward] = pieces[outward] + 1
    end)
    cluster.reload { db = relay.address }
    cluster.call("db", "@probe", "echo")
    pieces = { [true] = 0, [false] = 0 }
    test.eventually(function() return pieces[true] >= 4 and pieces[false] >= 4 end)
    local link = cluster.nodes().db.links[1]
    test.eq({ link.state, link.connected, link.name, link.address },
        { "up", true, "here", relay.address })
    test.eq({ link.messages_sent, link.messages_received }, { 1, 1 })
    test.ok(link.round_trip_ms > 0 and link.bytes_sent > 0)
end)

test.case("a name with several addresses uses the live ones, and repeats nothing", function()
    local nodes, addresses = {}, { test.address() }
    for i = 2, 3 do
        local node = test.node()
        local address, handle = probe.offer(node)
        nodes[handle], addresses[i] = node, address
    end
    cluster.reload { pool = addresses }

    local callers, served = {}, {}
    for i = 1, 16 do
        callers[i] = test.server {
            who = function() return cluster.call("pool", "@probe", "who") end,
        }
        skynet.call(callers[i], "lua", "who")
    end
    test.eventually(function()
        for _, caller in ipairs(callers) do served[skynet.call(caller, "lua", "who")] = true end
        return next(served, next(served))
    end, "both live nodes serve")

    for i = 1, 100 do cluster.send("pool", "@probe", "step", i) end
    test.eq(cluster.call("pool", "@probe", "steps"), { last = 100, disorder = 0 })
    local favourite = cluster.call("pool", "@probe", "who")
    local held = probe.park("pool", "key")
    nodes[favourite]:kill()
    test.raises("outcome unknown", held.join, held)
    for _, caller in ipairs(callers) do test.ok(skynet.call(caller, "lua", "who") ~= favourite) end
    test.eq(cluster.call("pool", "@probe", "holding", "key"), false)
    test.eq(state_of "pool", "up")
end)

test.case("stray bytes and a wrong secret get nothing delivered",
    { config = { node_timeout = 5 } }, function()
        local db, _, address = probe.node "db"
        local held = probe.park("db", "key")
        for _, bytes in ipairs { "\0\0", "GET / HTTP/1.0\r\n\r\n", test.bytes(5000) } do
            local id = assert(socket.open("127.0.0.1", tonumber(address:match "%d+$")))
            socket.write(id, bytes)
            socket.close(id)
        end
        local stranger = test.node { config = { secret = ("5a"):rep(32), node_timeout = 0.5 } }
        stranger:run(function()
            cluster.reload { db = address }
            test.raises("secret", cluster.call, "db", "@probe", "note", "stranger")
        end)
        db:logged "secret"
        test.eq(cluster.call("db", "@probe", "notes"), {})
        cluster.send("db", "@probe", "release", "key")
        test.eq(held:join(), "key")
    end)

test.case("maxclient limits the nodes that have dialled in", function()
    local address = test.address()
    cluster.reload { me = address }
    test.raises("maxclient must be positive", cluster.open, "me", 0)
    cluster.open("me", 1)
    local handle = probe.start "probe"
    local function visit()
        cluster.reload { server = address }
        return cluster.call("server", "@probe", "who")
    end
    local first, second = test.node(), test.node()
    test.eq(first:run(visit), handle)
    local waiting = second:async(visit)
    test.logged "refusing cluster peers: maxclient is 1"
    test.eq(waiting.done, false)
    first:kill()
    test.eq(waiting:join(), handle)
end)

test.case("a node that only dials in is listed, and leaves nothing behind", function()
    local address = test.address()
    cluster.reload { me = address }
    cluster.open "me"
    probe.start "probe"
    local client = test.node()
    client:run(function()
        cluster.reload { server = address }
        cluster.call("server", "@probe", "echo")
    end)
    local _, others = cluster.nodes()
    test.eq({ #others, others[1].messages_received }, { 1, 1 })
    client:stop()
    test.eventually(function() return #select(2, cluster.nodes()) == 0 end)
end)

test.case("a port of another kind is named in the log", function()
    local address = test.mesh(1).address
    cluster.reload { db = address }
    cluster.send("db", "@probe", "who")
    test.eq(test.logged "cannot link to (.-): it is a harbor port", "node db at " .. address)
end)

test.case("a host name is looked up again for each dial", function()
    local hosts, port = test.write("hosts", "127.0.0.1 db.test\n"), test.port()
    local prefix = {
        "unshare", "--map-root-user", "--mount", "sh", "-c",
        'mount --bind "$1" /etc/hosts && mount --bind "$2" /etc/nsswitch.conf'
            .. ' && shift 2 && exec "$@"',
        "sh", hosts, test.write("nsswitch.conf", "hosts: files\n"),
    }
    local trial = table.move(prefix, 1, #prefix, 1, { [#prefix + 1] = "true" })
    if not test.which "unshare" or select(2, test.execute(trial)) ~= 0 then
        test.skip "namespaces cannot be made here"
    end
    local client = test.node { prefix = prefix }
    client:run(cluster.reload, { db = "db.test:" .. port })
    for _, host in ipairs { "127.0.0.1", "127.0.0.2" } do
        local server = test.node()
        local _, handle = probe.offer(server, host .. ":" .. port)
        test.write("hosts", host .. " db.test\n")
        test.eventually(function()
            return client:run(cluster.call, "db", "@probe", "who") == handle
        end)
        server:kill()
    end
end)
