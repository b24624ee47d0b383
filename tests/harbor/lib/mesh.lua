-- What the tests of the mesh share. The functions that take no node are for node:run().
local skynet = require "skynet.manager"
local test = require "skynet.test"

local mesh = {}

mesh.quick = { config = { node_timeout = 1 } }

-- A service that keeps notes and says who it is, under `name` if there is one.
function mesh.serve(name)
    local notes = {}
    local handle = test.server {
        who = function() return skynet.self() end,
        note = function(value) notes[#notes + 1] = value end,
        notes = function() return notes end,
        hang = function() skynet.wait() end,
    }
    if name then
        skynet.name(name, handle)
    end
    return handle
end

function mesh.who(address)
    return skynet.call(address, "lua", "who")
end

function mesh.set(...)
    return require("skynet.datacenter").set(...)
end

function mesh.get(...)
    return require("skynet.datacenter").get(...)
end

function mesh.ids()
    local ids = {}
    for i, node in ipairs(require("skynet.harbor").nodes()) do
        ids[i] = node.id
    end
    return ids
end

-- Waits until a call to `name` reaches `handle` from each of the nodes.
function mesh.agree(name, handle, ...)
    for _, node in ipairs { ... } do
        test.eventually(function() return node:run(mesh.who, name) == handle end,
            ("%s from node %s"):format(name, node.id))
    end
end

-- Waits until the node lists exactly these members.
function mesh.members(node, ids)
    test.eventually(function() return table.concat(node:run(mesh.ids), " ") == ids end,
        "members " .. ids)
end

return mesh
