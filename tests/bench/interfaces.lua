local skynet = require "skynet"
local test = require "skynet.test"
local bench = require "bench"
local wide = require "portable"

local function options()
    return bench.options { cpath = test.build .. "/examples/counter/?.so", logger = "log" }
end

for _, name in ipairs(wide.names) do
    local where, unit = table.unpack(wide.workloads[name])
    bench.case(name, unit, function()
        local server, client
        if where == "here" then
            client = test.node(options())
        else
            server, client = test[where == "harbor" and "mesh" or where](2, options())
            server:run(wide.serve)
        end
        local seconds = bench.seconds
        return client:run(function()
            wide.seconds = seconds
            return wide.workloads[name][3]()
        end)
    end)
end

bench.case("start_up", "ms to the start service and out", function()
    test.write("brief.lua", 'local skynet = require "skynet.manager"; skynet.start(skynet.abort)')
    local config, began = test.write("brief.conf", 'start = "brief"'), test.clock()
    for _ = 1, 20 do
        test.execute { test.executable, config }
    end
    return (test.clock() - began) * 1000 / 20
end)

bench.case("idle_cpu", "% of a core for each of three nodes with 1,000 services", function()
    local nodes, used = { test.mesh(3, options()) }, 0
    for _, node in ipairs(nodes) do
        used = used - node:run(function()
            for _ = 1, 1000 do skynet.newservice "peer" end
            skynet.sleep(100)
            return os.clock()
        end)
    end
    skynet.sleep(500)
    for _, node in ipairs(nodes) do
        used = used + node:run(function() return os.clock() end)
    end
    return used / 3 / 5 * 100
end)

-- A collector's pause shows as the time of the call that it falls in.
local function life_of_pooled(count)
    local began, peers, times = skynet.hpc(), {}, {}
    local function in_lanes(step)
        local lanes = {}
        for lane = 1, 8 do
            lanes[lane] = test.async(function()
                for i = lane, count, 8 do step(i) end
            end)
        end
        for _, lane in ipairs(lanes) do lane:join() end
    end
    in_lanes(function(i) peers[i] = skynet.newservice "peer" end)
    local memory = require "skynet.memory"
    local resident = memory.total()
    for i = 1, count do
        local called = skynet.hpc()
        skynet.call(peers[i], "lua", "echo", { i })
        times[i] = (skynet.hpc() - called) / 1000
    end
    in_lanes(function(i) skynet.call(peers[i], "lua", "exit") end)
    local seconds = (skynet.hpc() - began) / 1e9
    table.sort(times)
    local p99, worst = times[count * 99 // 100], times[count]
    peers, times = nil, nil -- luacheck: ignore
    collectgarbage()
    skynet.sleep(300)
    return seconds, resident >> 20, memory.total() >> 20, p99, worst
end

for _, count in ipairs { 10000, 100000, 1000000 } do
    bench.case("pooled_life_" .. count, "s, MiB at most, MiB after, us at p99, us at worst", function()
        return test.node(bench.options { pooled = "peer" }):run(life_of_pooled, count)
    end)
end
