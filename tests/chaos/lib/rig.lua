-- A mesh under load, and what must hold for it once every fault has ended.
local datacenter = require "skynet.datacenter"
local directory = require "skynet.directory"
local group = require "skynet.group"
local harbor = require "skynet.harbor"
local skynet = require "skynet"
local test = require "skynet.test"

local rig = {}

-- Centiseconds between the steps of each of a node's loops.
local PAUSE = tonumber(os.getenv "CHAOS_PAUSE") or 2

function rig.load(node, node_count)
    node:run(skynet.newservice, "chaos_load", node_count, PAUSE)
end

-- Runs on a node, and raises while anything is amiss there.
local function view(node_count, calm_since)
    local stuck = skynet.call(".load", "lua", "stuck", calm_since)
    assert(#stuck == 0, table.concat(stuck, " and ") .. " has not ended")
    local seen = { loads = {}, chief = skynet.calltimeout(200, "CHIEF", "lua") }
    local nodes = harbor.nodes()
    assert(#nodes == node_count, #nodes .. " nodes are members")
    for id, node in ipairs(nodes) do
        assert(node.up, "node " .. node.id .. " is down")
        seen.loads[id] = assert(directory.get("name", "LOAD" .. id), "no LOAD" .. id).owner
    end
    assert(table.concat(group.members "loads", " ") == table.concat(seen.loads, " "),
        "the group differs from the names")
    datacenter.set("chaos", "calm", skynet.self() >> 24, calm_since)
    return seen
end

-- Names are taken and dropped all the time, so owners are compared by the revision that made them.
local function prize()
    return directory.get("name", "PRIZE")
end

-- Every call that was in flight ends, all nodes are members, and they agree on every owner.
function rig.settle(nodes)
    local calm_since = skynet.hpc()
    test.eventually(function()
        local first
        for _, node in ipairs(nodes) do
            local ok, seen = pcall(node.run, node, view, #nodes, calm_since)
            assert(ok, ("%s: %s"):format(node.name, seen))
            first = first or seen
            assert(seen.chief == first.chief, "nodes differ on the singleton")
            assert(table.concat(seen.loads, " ") == table.concat(first.loads, " "),
                "nodes differ on a name's owner")
        end
        return true
    end, "the mesh has recovered", 40)
    local owners = {}
    for _, node in ipairs(nodes) do
        local entry = node:run(prize)
        if entry then
            test.eq(owners[entry.revision] or entry.owner, entry.owner, "a name has one owner")
            owners[entry.revision] = entry.owner
        end
    end
end

function rig.totals(node)
    return select(2, node:run(skynet.call, ".load", "lua", "stuck", 0))
end

return rig
