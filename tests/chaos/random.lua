-- Kills, freezes and partitions a mesh under load, at random. docs/chaos.md lists the settings.
local etcd = require "tests.etcd.lib.etcd"
local history = require "history"
local Network = require "network"
local rig = require "rig"
local skynet = require "skynet"
local test = require "skynet.test"

local SECONDS = tonumber(os.getenv "CHAOS_SECONDS") or 30
local NODES, ETCD_MEMBERS, NODE_TIMEOUT = 5, 3, 2
-- This one is never killed, so that its memory tells of the whole run.
local ELDER = NODES
local MEMORY_SLACK, DESCRIPTOR_SLACK = 8 << 20, 24

local function pause(seconds)
    skynet.sleep(seconds * 100)
end

-- Each fault begins, and returns the function that ends it. `a` and `b` are different nodes.
local function node_faults(world)
    local network = world.network
    local function end_process(how)
        return function(node)
            if node.id == ELDER then
                return network:reset_connections(node.id)
            end
            how(node)
            return function()
                -- It may be unable to join until the round's other fault has ended.
                node:launch()
                table.insert(world.restarted, node)
            end
        end
    end
    return {
        { "kill", end_process(function(a) a:kill() end) },
        { "stop", end_process(function(a) a:stop() end) },
        { "kill and wipe", alone = true, end_process(function(a)
            a:kill()
            test.execute { "rm", "-rf", a.folder .. "/.skyharbor" }
        end) },
        { "freeze", function(a)
            a:freeze()
            return function() a:thaw() end
        end },
        { "isolate", function(a) return network:isolate(a.id) end },
        { "reset the connections of", brief = true, function(a)
            return network:reset_connections(a.id)
        end },
        { "cut one way", pair = true, function(a, b) return network:deafen(a.id, b.id) end },
        { "cut", pair = true, function(a, b)
            local hear_b, hear_a = network:deafen(a.id, b.id), network:deafen(b.id, a.id)
            return function()
                hear_a()
                hear_b()
            end
        end },
    }
end

local function add_etcd_faults(faults, world)
    local function add(name, begin)
        table.insert(faults, { name, begin, on_etcd = true })
    end
    add("kill", function(member)
        member.process:kill()
        return function() member:launch() end
    end)
    add("freeze", function(member)
        member.process:freeze()
        return function() member.process:thaw() end
    end)
    add("isolate", function(member) return world.network:isolate(member.host) end)
    table.insert(faults, { "freeze every member, not just", on_etcd = true, alone = true, function()
        for _, member in ipairs(world.etcd) do
            member.process:freeze()
        end
        return function()
            for _, member in ipairs(world.etcd) do
                member.process:thaw()
            end
        end
    end })
end

local function draw(list)
    return table.remove(list, math.random(#list))
end

-- One or two faults, each with victims of its own, for less or more than `node_timeout`.
local function plan_round(world, faults)
    local nodes, members = { table.unpack(world.nodes) }, { table.unpack(world.etcd or {}) }
    local plan = {}
    for i = 1, math.random(2) do
        local fault = faults[math.random(#faults)]
        local step = { begin = fault[2], a = draw(fault.on_etcd and members or nodes) }
        step.b = fault.pair and draw(nodes) or nil
        step.delay = (i - 1) * math.random() * NODE_TIMEOUT
        step.seconds = math.random() * (fault.brief and 0.3 or math.random(3) * NODE_TIMEOUT)
        step.text = ("%s %s%s from %.1f s for %.1f s"):format(fault[1], step.a.name,
            step.b and " and " .. step.b.name or "", step.delay, step.seconds)
        if fault.alone then
            return { step }
        end
        plan[i] = step
    end
    return plan
end

local function play_round(world, plan)
    local jobs = {}
    world.restarted = {}
    for i, step in ipairs(plan) do
        jobs[i] = test.async(function()
            pause(step.delay)
            local finish = step.begin(step.a, step.b)
            pause(step.seconds)
            finish()
        end)
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
    for _, node in ipairs(world.restarted) do
        local starting = test.async(node.ready, node)
        test.eventually(function() return starting.done end, node.name .. " has joined", 40)
        starting:join()
        rig.load(node, NODES)
    end
    rig.settle(world.nodes)
end

local function new_world(store)
    local network = Network.new(NODES + (store == "etcd" and ETCD_MEMBERS or 0))
    local world, config = { network = network }, { node_timeout = NODE_TIMEOUT }
    if store == "etcd" then
        world.etcd = etcd.start(ETCD_MEMBERS, {
            host = function(i) return network:address(NODES + i) end,
            prefix = function(i) return network:prefix(NODES + i) end,
        })
        for i, member in ipairs(world.etcd) do
            member.host = NODES + i
        end
        config = world.etcd:config(config)
    end
    world.nodes = { test.mesh(NODES, {
        config = config,
        host = function(id) return network:address(id) end,
        prefix = function(id) return network:prefix(id) end,
    }) }
    for _, node in ipairs(world.nodes) do
        rig.load(node, NODES)
    end
    rig.settle(world.nodes)
    return world
end

-- Compares the middle third with the last, by the least sample of each: a peak is no leak.
local function check_flat(samples, slack, what)
    local third = #samples // 3
    local early = math.min(table.unpack(samples, third + 1, math.max(2 * third, 1)))
    local late = math.min(table.unpack(samples, 2 * third + 1))
    test.ok(late <= early + slack, ("%s grew from %d to %d"):format(what, early, late))
    return early, late
end

for _, store in ipairs { "embedded", "etcd" } do
    test.case("random faults on the " .. store .. " store", { timeout = SECONDS + 300 }, function()
        local seed = tonumber(os.getenv "CHAOS_SEED") or math.random(1 << 30)
        test.note(("CHAOS_SEED=%d CHAOS_SECONDS=%d"):format(seed, SECONDS))
        local world = new_world(store)
        local faults = node_faults(world)
        if world.etcd then
            add_etcd_faults(faults, world)
        end

        local elder, memory, descriptors = world.nodes[ELDER], {}, {}
        local ending = test.clock() + SECONDS
        repeat
            math.randomseed(seed, #memory)
            local plan = plan_round(world, faults)
            for _, step in ipairs(plan) do
                skynet.error(("round %d: %s"):format(#memory + 1, step.text))
            end
            play_round(world, plan)
            table.insert(memory, elder:rss())
            table.insert(descriptors, elder:descriptors())
            if #memory & (#memory - 1) == 0 then
                history.check()
            end
        until test.clock() > ending

        local writes, instances = history.check()
        test.ok(writes > 0 and instances > 0, "the load ran")
        check_flat(descriptors, DESCRIPTOR_SLACK, "the count of open files")
        local early, late = check_flat(memory, MEMORY_SLACK, "resident memory")
        local totals = rig.totals(elder)
        test.note(("%d rounds, %d writes, %d instances of the singleton; on %s, %d calls, of which " ..
            "%d failed, and %.1f then %.1f MiB"):format(#memory, writes, instances, elder.name,
            totals.calls, totals.failed, early / 2 ^ 20, late / 2 ^ 20))
    end)
end
