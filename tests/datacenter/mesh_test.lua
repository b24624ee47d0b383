local datacenter = require "skynet.datacenter"
local mesh = require "tests.harbor.lib.mesh"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local get, set = mesh.get, mesh.set

test.case("all nodes share one tree, a late one included", function()
    local a, b, c = test.mesh(3, { late = function(id) return id == 3 end })
    local waiting = a:async(datacenter.wait, "relay", 2)
    a:run(set, "relay", 1, { "one" })
    test.eq(b:run(set, "relay", 1, "uno"), { "one" })
    c:start()
    c:run(function() set("relay", 2, get("relay", 1) .. " due") end)
    test.eq(waiting:join(), "uno due")
    test.raises("pointer cannot leave", b.run, b, function() set("p", (skynet.pack())) end)
end)

test.case("cas counts without loss, and every watcher sees every step in order", function()
    local nodes, jobs = { test.mesh(3) }, {}
    for _, node in ipairs(nodes) do
        node:run(function()
            rawset(_G, "seen", {})
            datacenter.watch(function(value) table.insert(_G.seen, value) end, "count")
        end)
    end
    for i = 1, 6 do
        jobs[i] = nodes[i % 3 + 1]:async(function()
            local count
            for _ = 1, 20 do
                repeat
                    local done
                    done, count = datacenter.cas(count, (count or 0) + 1, "count")
                until done
            end
        end)
    end
    local steps = {}
    for i = 1, 120 do
        steps[i] = i
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
    for _, node in ipairs(nodes) do
        test.eq(node:run(function() return _G.seen end), steps)
    end
end)

test.case("one service's writes take effect in the order made", function()
    local a, b = test.mesh(2)
    b:run(function()
        local jobs = {}
        for i = 1, 2000 do
            jobs[i] = test.async(set, "last", i)
        end
        for i, job in ipairs(jobs) do
            test.eq(job:join(), i > 1 and i - 1 or nil)
        end
    end)
    test.eq(a:run(get, "last"), 2000)
end)

test.case("a large value reaches members and joiners", function()
    local a, b, c = test.mesh(3, { late = function(id) return id == 3 end })
    local function check() test.ok(get("big", "bytes") == test.bytes(17 << 20)) end
    b:run(function() set("big", "bytes", test.bytes(17 << 20)) end)
    a:run(check)
    c:start()
    c:run(check)
end)

test.case("a frozen node reads nothing stale when it wakes", function()
    local a, b = test.mesh(2, mesh.quick)
    a:run(set, "flag", "old")
    b:run(function()
        rawset(_G, "last_old", 0)
        skynet.fork(function()
            repeat
                local start = skynet.hpc()
                local ok, value = pcall(get, "flag")
                _G.last_old = ok and value == "old" and start or _G.last_old
                skynet.sleep(0.1)
            until ok and value == "new"
            set("woke", _G.last_old)
        end)
    end)
    b:freeze()
    local returned = a:run(function()
        set("flag", "new")
        return skynet.hpc()
    end)
    b:thaw()
    test.ok(a:run(datacenter.wait, "woke") < returned)
end)

test.case("the tree outlives each node in turn, and is empty once all have stopped", function()
    local a, b, c = test.mesh(3)
    b:run(set, "handle", 42)
    for _, node in ipairs { a, b, c } do
        node:restart()
        test.eq(node:run(get, "handle"), 42)
    end
    for _, ending in ipairs { "kill", "stop" } do
        for _, node in ipairs { c, a, b } do
            node[ending](node)
        end
        b:launch()
        a:start()
        b:ready()
        c:start()
        test.eq(c:run(get, "handle"), nil)
        test.eq(a:run(set, "handle", 43), nil)
    end
end)

test.case("a durable tree outlives the whole mesh", function()
    local a, b = test.mesh(2, { config = { datacenter = "durable" } })
    for round, ending in ipairs { "kill", "stop" } do
        b:run(set, "rounds", round, true)
        a[ending](a)
        b[ending](b)
        -- A node that leaves the setting out must not be the end of the data.
        b.config.datacenter = nil
        b:launch()
        a:start()
        b:ready()
        test.eq(#b:run(get, "rounds"), round)
    end
end)

test.case("a joiner that the members refuse does not take them for dead", function()
    local a, b = test.mesh(2, { late = true, config = { node_timeout = 1 } })
    a.config.advertise = test.address()
    a:start()
    a:run(set, "precious", true)
    b:start()
    b:logged "node 1 is still a member, but is not at"
    test.eq({ a:run(get, "precious"), b:run(get, "precious") }, { true, true })
    test.ok(not a:output():find "declared down")
end)
