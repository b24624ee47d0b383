local mesh = require "tests.harbor.lib.mesh"
local test = require "skynet.test"

local get, set = mesh.get, mesh.set

local function durable_node(options)
    options = options or {}
    options.config = { datacenter = "durable", datadir = "state/of/it" }
    local node = test.node(options)
    return node, node.folder .. "/state/of/it/directory.db"
end

local function patched(bytes, offset, patch)
    return bytes:sub(1, offset) .. patch .. bytes:sub(offset + #patch + 1)
end

test.case("a lone node's durable tree outlives it, and its file stays small", function()
    local node, path = durable_node()
    node:run(function()
        for i = 1, 100 do
            set("page", ("%d"):format(i % 10):rep(100000))
        end
        set("last", "written")
    end)
    node:restart()
    test.eq(node:run(get, "last"), "written")
    test.eq(node:stop(), 0)
    test.ok(#test.read(path) < 3000000)
    test.eq(test.read(path .. "-wal"), nil)
    node:start()
    test.eq(node:run(get, "page"), ("0"):rep(100000))
end)

test.case("a file that cannot be used is named and left as it is", function()
    local node, path = durable_node()
    node:run(set, "precious", "a needle in the file")
    node:stop()
    local good = test.read(path)
    local function refused(bytes, cause)
        test.write(path, bytes)
        local before = #node:output()
        node:launch()
        test.eq(node:wait(), 1)
        test.match(node:output():sub(before + 1), "skyharbor: [^\n]*directory%.db: " .. cause)
        test.ok(test.read(path) == bytes, "untouched")
    end
    refused(patched(good, 60, string.pack(">I4", 2)), "it was written by a newer release")
    refused(patched(good, 68, "else"), "it is not a skyharbor directory")
    refused((good:gsub("a needle", "a noodle")), "it is corrupt")
    refused(good:sub(1, 4096 + 100), "it is corrupt")
    refused(("not a database\n"):rep(500), "it is corrupt")
    refused("x", "it is corrupt")
    test.write(path, good)
    node:start()
    test.eq(node:run(get, "precious"), "a needle in the file")
end)

test.case("two nodes cannot share a file", function()
    local first, path = durable_node()
    first:run(set, "mine", true)
    local second = test.node { late = true, config = { datacenter = "durable", datadir = path:match "(.*)/" } }
    second:launch()
    test.eq(second:wait(), 1)
    test.contains(second:output(), "another process has it open")
end)

test.case("a write that the disk does not take raises, and the rest is kept", function()
    local node = durable_node { prefix = { "sh", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "sh" } }
    node:run(set, "small", 1)
    test.raises("datacenter.set: cannot write .*directory%.db", node.run, node, function()
        set("large", ("x"):rep(2 << 20))
    end)
    test.eq(node:run(get, "large"), nil)
    test.eq(node:run(mesh.serve, "NAMES"), node:run(mesh.who, "NAMES"))
    node:run(set, "small", 2)
    node:restart()
    test.eq({ node:run(get, "small"), node:run(get, "large") }, { 2 })
end)

test.case("a durable write raises once the file has been removed", function()
    local node, path = durable_node()
    node:run(set, "kept", 1)
    test.ok(os.remove(path))
    test.raises("directory%.db: it has been removed", node.run, node, set, "lost", 2)
    test.eq(node:run(get, "kept"), 1)
end)
