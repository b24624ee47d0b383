-- Never make the files in format1/ anew: they stand for those that users have. Release 0.1.0 wrote
-- master.db and etcd.json, each with a snapshot and a log, in a durable mesh of two nodes that then
-- stopped. etcd.json lacks only the keys that went with leases.
local crypt = require "skynet.crypt"
local directory = require "skynet.directory"
local etcd = require "tests.etcd.lib.etcd"
local group = require "skynet.group"
local mesh = require "tests.harbor.lib.mesh"
local stored_tree = require "stored_tree"
local test = require "skynet.test"

local get, set = mesh.get, mesh.set

local function fixture(name)
    return test.read(test.here .. "/format1/" .. name)
end

local function check_tree()
    test.eq(get "stored", stored_tree)
    test.eq(get("stored", "rows", 7, "name"), "item7")
    for key, value in pairs(stored_tree.keys) do
        test.eq(get("stored", "keys", key), value)
    end
    test.eq({ next(get "keyed") }, { { 1 }, "a table as a key" })
end

local function check_mesh(a, b)
    a:start()
    b:start()
    a:run(check_tree)
    b:run(check_tree)
    b:run(function()
        test.eq({ group.members "rooms", (directory.get("name", "BANK")) }, { {} })
        local last, _, entry = get "last", directory.claim("name", "LAST", "", mesh.serve())
        test.ok(entry.owner > last.handle, "handles go on rising")
        test.ok(entry.revision > last.fence, "fencing numbers go on rising")
        set("added", true)
    end)
    b:stop()
    a:stop()
    a:start()
    a:run(check_tree)
    test.eq(a:run(get, "added"), true)
end

test.case("a lone node's file opens", function()
    local node = test.node { late = true, config = { datacenter = "durable", datadir = "state" } }
    test.write(node.folder .. "/state/directory.db", fixture "lone.db")
    node:start()
    test.eq(node:run(get, "shop"), {
        prices = { sword = 30, shield = 12.5 },
        open = false,
        stock = { "a", "b", [10] = "j" },
        [-1] = "\0\255",
        count = 2,
    })
    test.eq(node:run(get, "deleted"), nil)
end)

test.case("a master's file opens", function()
    local a, b = test.mesh(2, { late = true, config = { datadir = "state", node_timeout = 1 } })
    test.write(a.folder .. "/state/directory.db", fixture "master.db")
    check_mesh(a, b)
end)

test.case("the keys on etcd open", function()
    local cluster = etcd.start(1)
    -- etcd's revisions are part of the format, so each key is written at its own.
    local revision = cluster:revision()
    for wanted, key, value in fixture("etcd.json"):gmatch ':"(%d+)","key":"(.-)","value":"(.-)"' do
        for _ = revision + 2, tonumber(wanted) do
            cluster:put("/padding", "")
        end
        cluster:put(crypt.base64decode(key), crypt.base64decode(value))
        revision = tonumber(wanted)
    end
    check_mesh(test.mesh(2, { late = true, config = cluster:config() }))
end)
