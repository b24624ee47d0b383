local datacenter = require "skynet.datacenter"
local etcd = require "etcd"
local harbor = require "skynet.harbor"
local skynet = require "skynet"
local test = require "skynet.test"

local function serve(name)
    require "skynet.manager"
    local server = test.server { echo = function(x) return x end }
    skynet.name(name, server)
    return harbor.queryname(name)
end

local function echo(name, value)
    return skynet.call(name, "lua", "echo", value)
end

local function set_in_the_end(node, ...)
    local values = { ... }
    test.eventually(function()
        node:run(datacenter.set, table.unpack(values))
        return true
    end, "a write goes through")
end

-- One node, whose way to etcd can be made to fail.
local function behind_relay(cluster, filter, config)
    local relay = test.relay(cluster[1].address, filter)
    local near, far = test.mesh(2, {
        config = function(id)
            local settings = cluster:config(config)
            settings.directory = id == 2 and ("etcd://%s/mesh"):format(relay.address) or cluster.url
            return settings
        end,
    })
    return near, far, relay
end

test.case("the mesh goes on when etcd's leader is killed, and when a member is frozen", function()
    local cluster = etcd.start(3)
    local a, b, c = test.mesh(3, { config = cluster:config(), late = function(id) return id == 3 end })
    a:run(datacenter.set, "before", 1)
    local leader = cluster:leader()
    leader.process:kill()
    set_in_the_end(b, "killed", 2)
    leader:launch()
    leader:ready()
    -- Each node starts at a member of its own choosing, so this meets every node's watch.
    for i, member in ipairs(cluster) do
        member.process:freeze()
        set_in_the_end(a, "frozen", i)
        test.eq(b:run(datacenter.get, "frozen"), i)
        member.process:thaw()
        member:ready()
    end
    c:start()
    c:run(serve, "LATE")
    test.eq(a:run(echo, "LATE", 7), 7)
    test.eq(c:run(function()
        return { datacenter.get "before", datacenter.get "killed", (datacenter.get "frozen") }
    end), { 1, 2, 3 })
end)

test.case("with all of etcd away, links and known names go on working", function()
    local cluster = etcd.start(1)
    local a, b = test.mesh(2, { config = cluster:config { node_timeout = 1 } })
    b:run(serve, "ECHO")
    test.eq(a:run(echo, "ECHO", 6), 6) -- only now is the name known to the other node
    a:run(datacenter.set, "key", "kept")
    cluster[1].process:kill()
    test.raises("etcd at 127", a.run, a, datacenter.set, "other", 1)
    test.eq(a:run(echo, "ECHO", 7), 7)
    test.eq(b:run(datacenter.peek, "key"), "kept")
    cluster[1]:launch()
    set_in_the_end(b, "after", 1)
    test.eq(a:run(datacenter.get, "key"), "kept")
    test.eq(a:run(echo, "ECHO", 8), 8)
end)

test.case("with etcd's quota full, writes raise until the alarm is disarmed", function()
    local cluster = etcd.start(1)
    local a = test.mesh(1, { config = cluster:config { node_timeout = 1 } })
    local function alarm(action)
        test.contains(cluster[1]:post("maintenance/alarm",
            ('{"action":"%s","memberID":1,"alarm":"NOSPACE"}'):format(action)), "NOSPACE")
    end
    alarm "ACTIVATE"
    test.raises("database space exceeded", a.run, a, datacenter.set, "key", 1)
    alarm "DEACTIVATE"
    set_in_the_end(a, "key", 2)
    test.eq(a:run(datacenter.get, "key"), 2)
end)

test.case("a node waits for etcd to come, and stops when told to while it is away", function()
    local cluster = etcd.start(1)
    cluster[1].process:kill()
    local a = test.mesh(1, { config = cluster:config { shutdown_timeout = 600 }, late = true })
    a:launch()
    a:logged "waiting to join the mesh: etcd at"
    cluster[1]:launch()
    a:ready()
    cluster[1].process:freeze()
    test.eq(a:stop(), 0)
end)

test.case("a node with another secret does not get in", function()
    local cluster = etcd.start(1)
    local a, stranger = test.mesh(2, {
        config = function(id) return cluster:config { secret = tostring(id):rep(64) } end,
        late = function(id) return id == 2 end,
    })
    stranger:launch()
    stranger:logged "secret"
    a:run(datacenter.set, "key", 1)
    test.eq(#a:run(harbor.nodes), 1)
end)

test.case("a write whose reply is lost takes effect once", function()
    local cluster, relay, losses = etcd.start(1), nil, 0
    local replies = 0
    local near, far
    near, far, relay = behind_relay(cluster, function(bytes, outward)
        if relay and not outward and bytes:find("response_put", 1, true) then
            replies = replies + 1
            if replies % 3 == 0 then
                losses = losses + 1
                relay:reset()
                return ""
            end
        end
    end)
    near:run(function()
        _G.seen = {}
        datacenter.watch(function() table.insert(_G.seen, true) end, "count")
    end)
    local before = near:run(function() return #_G.seen end)
    far:run(function()
        for i = 1, 12 do
            test.ok(datacenter.cas(i > 1 and i - 1 or nil, i, "count"), "the swap is reported")
        end
    end)
    test.ok(losses >= 3, "replies were lost")
    test.eq(near:run(datacenter.get, "count"), 12)
    test.eq(near:run(function() return #_G.seen end) - before, 12)
end)

test.case("a node that missed compacted history catches up", function()
    local cluster = etcd.start(1)
    local near, far, relay = behind_relay(cluster, nil, { node_timeout = 30 })
    relay:refuse()
    local writing = near:async(datacenter.set, "missed", "value")
    test.eventually(function() return near:run(datacenter.peek, "missed") end)
    cluster:put("/another/user", "x")
    test.contains(cluster[1]:post("kv/compaction", ('{"revision":%d}'):format(cluster:revision())),
        "revision")
    relay:heal()
    writing:join()
    test.eq(far:run(datacenter.get, "missed"), "value")
end)

test.case("a node that loses its lease joins again, with its names", function()
    local cluster = etcd.start(1)
    local near, far, relay = behind_relay(cluster, nil, { node_timeout = 1 })
    local server = far:run(serve, "FAR")
    relay:blackhole()
    test.eventually(function() return #near:run(harbor.nodes) == 1 end, "it is removed")
    set_in_the_end(near, "big", test.bytes(1500000))
    test.eventually(function() return cluster:count "/mesh/snapshot/" > 0 end)
    relay:heal()
    test.eventually(function() return near:run(echo, "FAR", 7) == 7 end)
    test.eq(near:run(harbor.queryname, "FAR"), server)
    test.eq(far:run(function() return datacenter.get "big" == test.bytes(1500000) end), true)
end)

test.case("values above the request limit go through, and their history is compacted", function()
    local cluster = etcd.start(1, { flags = { "--quota-backend-bytes", 80 << 20 } })
    local a, b = test.mesh(2, { config = cluster:config(), late = function(id) return id == 2 end })
    local rounds, size = tonumber(os.getenv "LARGE_WRITES") or 8, 1700000
    a:run(function()
        for round = 1, rounds do
            datacenter.set("big", test.bytes(size + round))
        end
    end)
    b:start()
    test.eq(b:run(function() return datacenter.get "big" == test.bytes(size + rounds) end), true)
    test.ok(cluster:count "/mesh/" < 60, "old pieces and snapshots are deleted")
    test.eventually(function()
        return cluster[1]:post("kv/range", '{"key":"AA==","revision":2}'):find "compacted"
    end, "etcd's history is compacted")
end)

test.case("small writes are trimmed too, and a durable tree outlasts every node", function()
    local cluster = etcd.start(1)
    local a = test.mesh(1, { config = cluster:config { datacenter = "durable" } })
    a:run(function()
        for i = 1, 150 do
            datacenter.set("row", i, test.bytes(6500))
        end
    end)
    test.eventually(function() return cluster:count "/mesh/log/" < 100 end)
    a:restart()
    test.eq(a:run(function() return #datacenter.get "row" end), 150)
end)

test.case("after the prefix is deleted, the tree is put back and fencing numbers go on rising", function()
    local cluster = etcd.start(1)
    local a = test.mesh(1, { config = cluster:config { node_timeout = 1 } })
    local function revision_of(name)
        return require("skynet.directory").get("name", name).revision
    end
    a:run(serve, "OLD")
    a:run(datacenter.set, "key", "kept")
    local before = a:run(revision_of, "OLD")
    cluster[1]:post("kv/deleterange", etcd.folder "/mesh/")
    test.eventually(function() return a:run(revision_of, "OLD") > before end, "it is claimed again")
    test.eventually(function() return a:run(datacenter.get, "key") == "kept" end)
end)

test.case("meshes under different prefixes do not meet, and a newer format is left alone", function()
    local cluster = etcd.start(1)
    local one = test.mesh(1, { config = cluster:config() })
    local two = test.mesh(1, { config = cluster:config { directory = cluster.url .. "/eu" } })
    one:run(datacenter.set, "key", 1)
    two:run(datacenter.set, "other", 2)
    test.eq({ two:run(datacenter.get, "key"), (one:run(datacenter.get, "other")) }, {})

    cluster:put("/mesh2/manifest", '{"format":2}')
    local new = test.mesh(1, { config = cluster:config { directory = cluster.url .. "2" }, late = true })
    new:launch()
    test.eq(new:wait(), 1)
    test.contains(new:output(), "it has format 2")
    test.eq(cluster:count "/mesh2/log/", 0)
end)

test.case("a child process inherits no connection to etcd", function()
    local cluster = etcd.start(1)
    test.mesh(1, { config = cluster:config() }):run(function()
        local child <close> = assert(io.popen "ls -l /proc/self/fd")
        local connections = test.read "/proc/self/net/tcp"
        for inode in child:read("a"):gmatch "socket:%[(%d+)%]" do
            test.ok(not connections:find(" " .. inode .. " "), "no TCP socket is open there")
        end
    end)
end)
