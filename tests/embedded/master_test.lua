local datacenter = require "skynet.datacenter"
local directory = require "skynet.directory"
local harbor = require "skynet.harbor"
local mesh = require "tests.harbor.lib.mesh"
local multicast = require "skynet.multicast"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local get, set, serve, who = mesh.get, mesh.set, mesh.serve, mesh.who

local function lose_file(node)
    test.execute { "rm", "-r", node.folder .. "/.skyharbor" }
end

test.case("a node says that it waits for the master", function()
    local a, b = test.mesh(2, { late = true })
    b:launch()
    b:logged "waiting to join the mesh: the master at [%d.:]+ refuses connections"
    a:start()
    b:ready()
    b:logged "joined the mesh as node 2"
end)

test.case("a killed node is removed without waiting for its lease", function()
    local a, b, c = test.mesh(3, { config = { node_timeout = 600 } })
    mesh.agree("BANK", b:run(serve, "BANK"), a, c)
    b:kill()
    c:run(set, "still", "writable")
    test.eq(c:run(mesh.ids), { 1, 3 })
    test.raises("lost its owner", c.run, c, who, "BANK")
end)

test.case("without the master, calls and reads go on, and writes wait and raise", function()
    local a, b, c = test.mesh(3, { config = { node_timeout = 1.5 } })
    local bank = b:run(serve, "BANK")
    mesh.agree("BANK", bank, c)
    b:run(set, "flag", 1)
    local master_link = c:async(harbor.linkmaster)
    c:run(skynet.yield)
    test.eq(master_link.done, false)
    a:kill()
    master_link:join()
    local late = c:run(serve, "LATE")
    test.eq(c:run(who, "LATE"), late)
    for _ = 1, 2 do
        local start = test.clock()
        test.raises("datacenter.set: .*master at .* refuses connections %(not sent%)",
            c.run, c, set, "flag", 2)
        test.ok(test.clock() - start > 1.4, "it has waited")
        test.eq({ c:run(get, "flag"), c:run(who, "BANK") }, { 1, bank })
    end
    local write = b:async(set, "flag", 3)
    a:start()
    if not pcall(write.join, write) then
        b:run(set, "flag", 3)
    end
    test.eq(a:run(get, "flag"), 3)
    mesh.agree("LATE", late, a, b, c)
    test.ok(not (b:output() .. c:output()):find "this node was declared down")
end)

test.case("a master that is killed under load loses nothing, with or without its file", function()
    local a, b, c, d = test.mesh(4, { late = function(id) return id == 4 end })
    local bank, on_master = b:run(serve, "BANK"), a:run(serve, "MASTER")
    local function count_up(key)
        local count = 0
        while not get "stop" do
            test.eq(set(key, count + 1) or 0, count)
            count = count + 1
            skynet.sleep(0.1)
        end
        return count
    end
    local on_b, on_c = b:async(count_up, "b"), c:async(count_up, "c")
    for round = 1, 4 do
        local before = a:run(get, "b") or 0
        test.eventually(function() return (a:run(get, "b") or 0) > before + 20 end)
        a:kill()
        if round % 2 == 0 then
            lose_file(a)
        end
        a:start()
        local new = a:run(serve, "MASTER")
        test.ok(new > on_master, "above the last life")
        mesh.agree("MASTER", new, a, b, c)
        test.raises("call failed", b.run, b, who, on_master)
        on_master = new
    end
    d:start()
    d:run(set, "stop", true)
    local counts = { on_b:join(), on_c:join() }
    test.eq({ d:run(get, "b"), d:run(get, "c") }, counts)
    test.eq(d:run(who, "BANK"), bank)
end)

test.case("a survivor that comes after a master without a file gives back what it has", function()
    local a, b = test.mesh(2)
    local bank = b:run(serve, "BANK")
    b:run(set, "world", { only_old = 1, both = "old", same = true })
    b:freeze()
    a:kill()
    lose_file(a)
    a:start()
    a:run(set, "world", { both = "new", same = true })
    b:thaw()
    b:logged "datacenter conflict at world.both"
    a:run(datacenter.wait, "world", "only_old")
    test.eq(b:run(get, "world"), { only_old = 1, both = "new", same = true })
    mesh.agree("BANK", bank, a, b)
    test.ok(not b:output():find "conflict at world.same")
end)

test.case("writes that a master's file lacks come back, but not over later ones", function()
    local a, b = test.mesh(2, mesh.quick)
    local folder, backup = a.folder .. "/.skyharbor", test.folder() .. "/backup"
    local function put(value) directory.put("notes", "key", value) end
    local function note() return directory.get("notes", "key").value end
    b:run(set, "world", { count = 1, flag = false, deleted = 1, room = { old = 1 }, kept = 1 })
    b:run(put, "old")
    a:restart() -- after which its file has them
    b:run(get, "world")
    a:freeze()
    test.execute { "cp", "-r", folder, backup }
    a:thaw()
    b:run(function()
        for key, value in pairs { count = 2, flag = true, added = { 1 }, dropped = 1 } do
            set("world", key, value)
        end
        set("world", "deleted", nil)
        set("world", "room", nil)
        put "lost"
    end)
    -- As after a loss of power, on a machine whose network comes back late.
    b:freeze()
    a:kill()
    lose_file(a)
    os.rename(backup, folder)
    a:start()
    a:run(function()
        test.eq(get("world", "count"), 1)
        set("world", "flag", false)
        set("world", "dropped", nil)
        set("world", "room", "new", 1)
    end)
    b:thaw()
    b:logged "datacenter conflict at world.flag"
    test.eventually(function() return a:run(note) == "lost" end)
    test.eq(a:run(get, "world"),
        { count = 2, flag = false, added = { 1 }, room = { new = 1 }, kept = 1 })
end)

test.case("a master whose disk was full waits for members that its file lacks", function()
    local a, b = test.mesh(2, {
        late = function(id) return id == 2 end,
        config = { node_timeout = 1.5 },
        prefix = { "sh", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "sh" },
    })
    a:run(function() set("large", ("x"):rep(2 << 20)) end)
    a:logged "cannot write"
    b:start()
    b:run(set, "flag", "old")
    b:freeze()
    a:restart()
    a:logged "waiting node_timeout for the members"
    a:run(set, "flag", "new")
    b:thaw()
    test.eq(test.eventually(function() return b:run(get, "flag") end), "new")
end)

test.case("in doubt about a survivor, the tree is kept", function()
    -- The master must give up flushing to the frozen node before it would declare it down.
    local a, b = test.mesh(2, { config = { node_timeout = 3, shutdown_timeout = 1.5 } })
    b:run(set, "kept", true)
    b:freeze()
    a:stop()
    a:start()
    a:logged "waiting up to node_timeout for node 2"
    test.eq(a:run(get, "kept"), true)
    b:thaw()
    mesh.members(a, "1 2")
end)

test.case("a node that is cut off from the master raises on get, and still peeks", function()
    local a, b = test.mesh(2, { late = true, config = { node_timeout = 1 } })
    local relays = { test.relay(b.config.master), test.relay(a.address), test.relay(b.address) }
    b.config.master = relays[1].address
    a.config.advertise, b.config.advertise = relays[2].address, relays[3].address
    a:start()
    b:start()
    b:run(set, "flag", "old")
    for _, relay in ipairs(relays) do
        relay:blackhole()
    end
    a:run(set, "flag", "new")
    test.raises("datacenter.get: .*may be stale", b.run, b, get, "flag")
    test.eq(b:run(datacenter.peek, "flag"), "old")
    local changed = b:async(function()
        local seen
        datacenter.watch(function(value) seen = value end, "flag")
        test.eq(datacenter.wait "flag", "new")
        return test.eventually(function() return seen end)
    end)
    b:run(skynet.yield)
    relays[1]:heal()
    test.eq(changed:join(), "new")
end)

test.case("resets of the link to the master fail and double no write", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end })
    local relay = test.relay(b.config.master)
    b.config.master = relay.address
    b:start()
    local counting = b:async(function()
        for count = 1, 300 do
            test.eq((datacenter.cas(count > 1 and count - 1 or nil, count, "count")), true)
        end
    end)
    for step = 1, 5 do
        test.eventually(function() return (a:run(get, "count") or 0) >= step * 10 end)
        relay:reset()
    end
    counting:join()
end)

test.case("a write that takes longer than node_timeout to send costs no lease", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end, config = { node_timeout = 1 } })
    b.config.master = test.relay(b.config.master, function(bytes, outward)
        skynet.sleep(outward and #bytes / 100000 or 0) -- 10 MB a second
    end).address
    b:start()
    b:run(function() set("large", ("x"):rep(15000000)) end)
    test.ok(not a:output():find "declared down")
end)

test.case("a master that was frozen removes nobody", function()
    local a, b = test.mesh(2, mesh.quick)
    local bank = b:run(serve, "BANK")
    mesh.agree("BANK", bank, a)
    a:freeze()
    b:run(harbor.linkmaster)
    a:thaw()
    test.eventually(function() return b:run(set, "back", true) or true end)
    mesh.agree("BANK", bank, a)
    test.ok(not a:output():find "declared down")
end)

test.case("nodes that a cut-off master declared down go on calling each other", function()
    local a, b, c = test.mesh(3, {
        late = function(id) return id > 1 end,
        config = { node_timeout = 2 },
    })
    local relay = test.relay(b.config.master)
    b.config.master, c.config.master = relay.address, relay.address
    b:start()
    c:start()
    local bank = b:run(serve, "BANK")
    local calling = c:async(function()
        repeat
            test.eq(who "BANK", bank)
            skynet.sleep(0.1)
        until datacenter.peek "stop"
    end)
    mesh.agree("BANK", bank, a, c)
    relay:blackhole()
    mesh.members(a, "1")
    relay:heal()
    mesh.members(a, "1 2 3")
    mesh.agree("BANK", bank, a)
    a:run(set, "stop", true)
    calling:join()
end)

test.case("what a node gives up while it is declared down stays gone when it rejoins", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end, config = { node_timeout = 1 } })
    local relay = test.relay(b.config.master)
    b.config.master = relay.address
    b:start()
    local function listen(id)
        _G[id] = multicast.new { channel = id, dispatch = print }
        _G[id]:subscribe()
    end
    local function is_listed(id) return directory.get("multicast", id .. "@2") ~= nil end
    local kept, dropped = a:run(function() return multicast.new().channel, multicast.new().channel end)
    b:run(listen, kept)
    b:run(listen, dropped)
    relay:blackhole()
    mesh.members(a, "1")
    b:run(function() _G[dropped]:unsubscribe() end)
    relay:heal()
    test.eventually(function() return a:run(is_listed, kept) end)
    b:run(set, "after", "all that it had queued")
    test.eq(a:run(is_listed, dropped), false)
end)

test.case("a node with a longer node_timeout than the master's keeps to the shorter", function()
    local a, b = test.mesh(2, {
        config = function(id) return { node_timeout = id == 1 and 1 or 60 } end,
    })
    a:run(set, "flag", "old")
    skynet.sleep(150)
    test.ok(not a:output():find "declared down")
    b:freeze()
    a:run(set, "flag", "new")
    a:freeze()
    b:thaw()
    local reading = b:async(get, "flag")
    b:run(skynet.sleep, 10)
    a:thaw()
    test.eq(reading:join(), "new")
end)
