local bench = require "bench"
local datacenter = require "skynet.datacenter"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local function sets(width)
    return bench.rate(width, function(lane)
        datacenter.set("score", lane, skynet.now())
        return 1
    end)
end

local function on_three_nodes(name, width, config, keys)
    bench.case(name, "sets/s", function()
        local _, writer = test.mesh(3, bench.options(config))
        return writer:run(function()
            local players = {}
            for i = 1, keys or 0 do
                players[i] = i
            end
            datacenter.set("score", players)
            return sets(width)
        end)
    end)
end

on_three_nodes("datacenter_set", 1)
on_three_nodes("datacenter_set_big", 1, nil, 1000000)
on_three_nodes("datacenter_sets", 128)
on_three_nodes("durable_set", 1, { datacenter = "durable" })
on_three_nodes("durable_sets", 128, { datacenter = "durable" })

bench.alone("lone_set", "sets/s", function() return sets(1) end)

bench.alone("global_name_call", "calls/s", function()
    skynet.name("ECHO", test.server { echo = function() end })
    return bench.rate(1, function()
        for _ = 1, 100 do
            skynet.call("ECHO", "lua", "echo")
        end
        return 100
    end)
end)
