-- On etcd, with default settings and under load: whichever one process is killed, names, joins and
-- writes work again within 7 s.
local datacenter = require "skynet.datacenter"
local etcd = require "tests.etcd.lib.etcd"
local harbor = require "skynet.harbor"
local history = require "history"
local rig = require "rig"
local skynet = require "skynet"
local test = require "skynet.test"

local NODES, LIMIT_SECONDS = 3, 7

local function use_the_directory(name)
    require "skynet.manager"
    skynet.name(name, test.server {})
    harbor.queryname(name)
    repeat until pcall(datacenter.set, "drill", name)
    while not pcall(skynet.call, "CHIEF", "lua") do
        skynet.sleep(1)
    end
end

test.case("any one node or etcd member is killed", { timeout = 300 }, function()
    local cluster = etcd.start(3, { stock_timing = true })
    local nodes = { test.mesh(NODES + 1, {
        config = cluster:config(),
        late = function(id) return id > NODES end,
    }) }
    local joiner = table.remove(nodes)
    for _, node in ipairs(nodes) do
        rig.load(node, NODES)
    end

    local drills = 0
    local function drill(what, victim)
        rig.settle(nodes)
        drills = drills + 1
        local began = test.clock()
        victim:kill()
        local jobs = { test.async(joiner.start, joiner) }
        for _, node in ipairs(nodes) do
            if node ~= victim then
                table.insert(jobs, node:async(use_the_directory, ("N%d-%d"):format(drills, node.id)))
            end
        end
        for _, job in ipairs(jobs) do
            job:join()
        end
        local seconds = test.clock() - began
        test.note(("%s killed: all works again after %.2f s"):format(what, seconds))
        test.ok(seconds < LIMIT_SECONDS, "it took less than 7 s")
        joiner:stop()
    end

    for _, node in ipairs(nodes) do
        local chief = test.eventually(function() return node:run(skynet.call, "CHIEF", "lua") end)
        drill(node.name .. (chief >> 24 == node.id and ", the singleton's home," or ""), node)
        node:start()
        rig.load(node, NODES)
    end
    -- The leader first, and then each member whatever its role.
    for _, member in ipairs { cluster:leader(), table.unpack(cluster) } do
        drill(member.name .. (member:leads() and ", the leader," or ""), member.process)
        member:launch()
        member:ready()
    end
    rig.settle(nodes)
    test.ok(history.check() > 0, "the load ran")
end)
