local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"

test.defaults { real_time = true }

test.case("sends from a cold start arrive in order, over one connection", function()
    local _, handle, address = probe.node "db"
    local relay = test.relay(address)
    cluster.reload { db = relay.address }
    local spellings = { handle, "@probe", ".probe" }
    -- The relay runs in this service, so another does the sending.
    local sender = test.server {
        flood = function()
            for i = 1, 100000 do cluster.send("db", spellings[i % 3 + 1], "step", i) end
            return cluster.call("db", handle, "steps")
        end,
    }
    test.eq(skynet.call(sender, "lua", "flood"), { last = 100000, disorder = 0 })
    test.eq(relay.connections, 1)
end)

test.case("small messages stay behind large ones, however the service is addressed", function()
    local _, handle = probe.node "db"
    local large, proxy = ("x"):rep(50 << 20), cluster.proxy "db.probe"
    cluster.send("db", "@probe", "step", 1, large)
    cluster.send("db", handle, "step", 2, "0123456789")
    skynet.send(proxy, "lua", "step", 3, large:sub(1, 1 << 20))
    cluster.send("db", "@probe", "step", 4)
    test.eq(cluster.call("db", handle, "steps"), { last = 4, disorder = 0 })
end)

-- Has the other node answer one call with pushes on both sides of the reply.
local function pushes_around_a_reply(back_address, size)
    local db = probe.node "db"
    local heard = {}
    skynet.dispatch("lua", function(_, _, what) heard[#heard + 1] = what end)
    cluster.register "listener"
    db:run(function()
        cluster.reload { back = back_address }
        cluster.register("pusher", test.spawn(function()
            skynet.dispatch("lua", function()
                cluster.send("back", "@listener", "before")
                skynet.retpack("reply", ("x"):rep(size))
                cluster.send("back", "@listener", "after")
            end)
        end))
    end)
    for _ = 1, 3 do
        heard = {}
        local reply = cluster.call("db", "@pusher")
        heard[#heard + 1] = reply
        test.eventually(function() return #heard == 3 end)
        test.eq(heard, { "before", "reply", "after" })
    end
end

local function listen()
    local address = test.address()
    cluster.reload { me = address }
    cluster.open "me"
    return address
end

test.case("a reply keeps its place among pushes, while the way back is still dialled", function()
    pushes_around_a_reply(listen(), 10)
end)

test.case("a push does not overtake a large reply", function()
    pushes_around_a_reply(test.relay(listen()).address, 4 << 20)
end)

-- A relay that leaves its first connection unanswered for a while.
local function slow_relay(address)
    local relay = test.relay(address)
    relay:blackhole()
    skynet.fork(function()
        test.eventually(function() return relay.connections > 0 end)
        skynet.sleep(70)
        relay:heal()
    end)
    return relay.address
end

test.case("a reply waits for a push however slow the dial, if its caller could be there", function()
    local _, port = cluster.open(0)
    pushes_around_a_reply(slow_relay("127.0.0.1:" .. port), 10)
end)

test.case("a reply waits for a push however slow the dial, if its caller has that name", function()
    cluster.reload { back = test.address() }
    pushes_around_a_reply(slow_relay(table.concat({ cluster.open "back" }, ":")), 10)
end)

test.case("two names for one address keep one order while the node is awaited",
    { config = { node_timeout = 30 } }, function()
        local address = test.address()
        cluster.reload { db = address, alias = address }
        for i = 1, 100 do cluster.send(i % 2 == 0 and "db" or "alias", "@probe", "step", i) end
        probe.offer(test.node(), address)
        test.eq(cluster.call("db", "@probe", "steps"), { last = 100, disorder = 0 })
    end)

test.case("a reply that waits for a dial holds up no other node", { config = { node_timeout = 30 } },
    function()
        local _, handle, address = probe.node "db"
        local client, own_address, hole = test.node(), listen(), test.relay(address)
        hole:blackhole()
        cluster.reload { silent = hole.address }
        local answered
        cluster.register "hall"
        skynet.dispatch("lua", function()
            cluster.send("silent", "@probe", "echo")
            skynet.retpack()
            answered = cluster.call("db", "@probe", "who")
        end)
        local call = client:async(function()
            cluster.open(0)
            cluster.reload { hall = own_address }
            cluster.call("hall", "@hall")
        end)
        test.eq(test.eventually(function() return answered end), handle)
        test.eq(call.done, false)
        hole:refuse()
        call:join()
        test.eq(cluster.nodes().silent.state, "connecting")
    end)

test.case("a dial that gets no answer does not stop its sender's other calls", function()
    local _, handle, address = probe.node "db"
    local hole = test.relay(address)
    hole:blackhole()
    cluster.reload { silent = hole.address }
    local stuck = test.async(cluster.call, "silent", "@probe", "who")
    skynet.yield()
    test.eq(cluster.call("db", "@probe", "who"), handle)
    test.eq(stuck.done, false)
end)

test.case("order holds while a name moves between addresses of one node", function()
    local _, _, address = probe.node "db"
    local addresses = { address, test.relay(address).address, test.relay(address).address }
    local step = 0
    for round = 1, 30 do
        cluster.reload { db = addresses[round % 3 + 1] }
        for _ = 1, 200 do
            step = step + 1
            cluster.send("db", "@probe", "step", step)
        end
        if round % 4 == 0 then skynet.sleep(0.1) end
    end
    test.eq(cluster.call("db", "@probe", "steps"), { last = step, disorder = 0 })
end)

test.case("sends to an unlisted name arrive in order once it is listed", function()
    local _, _, address = probe.node "db"
    for i = 1, 500 do cluster.send("later", "@probe", "step", i) end
    cluster.reload { later = address }
    for i = 501, 1000 do cluster.send("later", "@probe", "step", i) end
    test.eq(cluster.call("later", "@probe", "steps"), { last = 1000, disorder = 0 })
end)

test.case("a node that stops right after its first sends still delivers them", function()
    local _, _, address = probe.node "db"
    local client = test.node()
    client:async(function()
        cluster.reload { db = address }
        for i = 1, 100 do cluster.send("db", "@probe", "step", i) end
        require "skynet.manager"
        skynet.abort()
    end)
    client:wait()
    test.eventually(function() return cluster.call("db", "@probe", "steps").last == 100 end)
end)
