-- Cluster workloads that use only the API that skynet has too. Each is { name, unit, function }, for a
-- node that lists "node1" and "node2", which have run serve(), in that order.
local skynet = require "skynet"
local cluster = require "skynet.cluster"

local workloads = { seconds = 1 }

local function define(name, unit, measure)
    workloads[#workloads + 1] = { name, unit, measure }
end

function workloads.serve()
    cluster.register("peer", skynet.newservice "peer")
    cluster.register("other", skynet.newservice "peer")
    cluster.register("onward", cluster.proxy("node1", "@peer"))
end

local function seconds_of(f, ...)
    local began = skynet.hpc()
    f(...)
    return (skynet.hpc() - began) / 1e9
end

-- How often a second `step` runs in `width` coroutines, times what it counts for.
local function rate(width, count, step)
    local began, done, running = skynet.hpc(), 0, width
    for _ = 1, width do
        skynet.fork(function()
            repeat
                step()
                done = done + count
            until skynet.hpc() - began > workloads.seconds * 1e9
            running = running - 1
            if running == 0 then skynet.wakeup(step) end
        end)
    end
    skynet.wait(step)
    return done / (skynet.hpc() - began) * 1e9
end

local function echo(payload)
    return cluster.call("node1", "@peer", "echo", payload)
end

local function sends(node, address, count, payload)
    cluster.call(node, address, "drain")
    return rate(1, count, function()
        for _ = 1, count do cluster.send(node, address, "count", payload) end
        assert(cluster.call(node, address, "drain") == count)
    end)
end

define("cluster_send", "sends/s", function() return sends("node1", "@peer", 20000, 1) end)
define("cluster_send_onward", "sends/s", function() return sends("node2", "@onward", 20000, 1) end)
define("cluster_send_4k", "sends/s", function() return sends("node1", "@peer", 5000, ("x"):rep(4096)) end)

for _, kib in ipairs { 20, 200, 2000, 20000 } do
    define(("cluster_call_%dk"):format(kib), "calls/s", function()
        local payload = ("x"):rep(kib << 10)
        echo(payload)
        return rate(1, 1, function() echo(payload) end)
    end)
end

define("cluster_calls_10000", "calls/s", function() return rate(10000, 1, echo) end)

define("cluster_query", "queries/s", function()
    return rate(1, 1, function() cluster.query("node1", "peer") end)
end)

for _, count in ipairs { 1000, 50000 } do
    define("cluster_names_" .. count, "ms to list them, calls/s beside them", function()
        local listing = {}
        for i = 1, count do listing["spare" .. i] = "127.0.0.1:1" end
        return seconds_of(cluster.reload, listing) * 1e3, rate(1, 1, echo)
    end)
end

define("cluster_proxies", "proxies/s", function()
    echo()
    return 2000 / seconds_of(function()
        for i = 1, 2000 do cluster.proxy("node1", "@name" .. i) end
    end)
end)

define("cluster_beside_100m", "us: p50, p99, worst", function()
    local samples, moving = {}, true
    echo()
    local bulk, target = skynet.newservice "peer", cluster.proxy("node1", "@other")
    skynet.fork(function()
        repeat until skynet.call(bulk, "lua", "bulk", target, 1, 100000000) == 1
        moving = false
    end)
    while moving do samples[#samples + 1] = seconds_of(echo) * 1e6 end
    table.sort(samples)
    return samples[#samples // 2 + 1], samples[#samples * 99 // 100 + 1], samples[#samples]
end)

return workloads
