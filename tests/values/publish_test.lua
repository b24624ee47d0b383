local skynet = require "skynet"
local sharedata = require "skynet.sharedata"
local test = require "skynet.test"
local tables = require "tables"

local function read(name)
    return sharedata.deepcopy(name)
end

local function publish(name, value)
    return sharedata.publish(name, value)
end

test.case("a lone node publishes to itself, and only publish changes the name", function()
    sharedata.new("flags", { on = false })
    local flags = sharedata.query "flags"
    test.eq(sharedata.publish("flags", "on = ...", true), 1)
    test.eq(flags.on, true)
    test.raises("only publish", sharedata.update, "flags", {})
    test.raises("only publish", sharedata.delete, "flags")
    test.raises("flags:1:", sharedata.publish, "flags", "on = = 1")
    local pointer, size = skynet.pack()
    test.raises("light userdata", sharedata.publish, "flags", { pointer })
    skynet.trash(pointer, size)
    test.eq({ sharedata.publish("flags", { on = true }), flags.on }, { 2, true })
end)

test.case("every member serves a version when publish returns, and keeps no other", function()
    local nodes = { test.mesh(3) }
    for version = 1, 6 do
        test.eq(nodes[version % 3 + 1]:run(publish, "flags", { version }), version)
        for _, node in ipairs(nodes) do
            test.eq(node:run(read, "flags"), { version })
        end
    end
    local jobs, by_version = {}, {}
    for i, node in ipairs(nodes) do
        jobs[i] = node:async(publish, "flags", { i })
    end
    for i, job in ipairs(jobs) do
        by_version[job:join() - 6] = i
    end
    test.eq(#by_version, 3)
    for _, node in ipairs(nodes) do
        test.eq(node:run(read, "flags"), { by_version[3] })
        node:run(function()
            test.eventually(function() return sharedata.memory() < 300 end, "one version is left")
        end)
    end
end)

test.case("a node that joins or restarts has it before its start service runs", function()
    local holder, publisher, late = test.mesh(3, {
        config = { node_timeout = 2 },
        late = function(id) return id == 3 end,
    })
    publisher:run(publish, "flags", { "first" })
    publisher:kill()
    late:start()
    test.eq(late:run(read, "flags"), { "first" })
    test.eq(late:run(publish, "flags", { "second" }), 2)
    publisher:start()
    holder:restart()
    test.eq(publisher:run(read, "flags"), { "second" })
    test.eq(holder:run(read, "flags"), { "second" })
end)

test.case("survivors agree on one whole version when a publisher dies at any point", function()
    local a, publisher, b = test.mesh(3, { config = { node_timeout = 2 } })
    for round = 1, tables.size(2, 30) do
        local acknowledged = publisher:run(function()
            local first = sharedata.publish("items", { rows = tables.items(2000) })
            skynet.fork(function()
                for number = 1, math.huge do
                    sharedata.publish("items", { number, rows = tables.items(2000) })
                end
            end)
            skynet.sleep(round * 1.3)
            return first
        end)
        publisher:kill()
        publisher:start()
        test.eventually(function()
            local seen = publisher:run(read, "items")
            return #seen.rows == 2000 and a:run(read, "items")[1] == seen[1]
                and b:run(read, "items")[1] == seen[1]
        end)
        test.ok(a:run(publish, "items", {}) > acknowledged)
    end
    b:run(function()
        test.eventually(function() return sharedata.memory() < 300 end, "staged bytes are freed")
    end)
end)

test.case("a member that was declared down catches up when it is back", function()
    local publisher, sleeper = test.mesh(2, { config = { node_timeout = 1 } })
    publisher:run(publish, "flags", { 1 })
    sleeper:freeze()
    test.eq(publisher:run(publish, "flags", { 2 }), 2)
    sleeper:thaw()
    test.eventually(function() return sleeper:run(read, "flags")[1] == 2 end)
end)

test.case("a value far above max_message arrives while other calls go on", function()
    local a, b = test.mesh(2, { config = { max_message = tables.size(1 << 16, 1 << 28) } })
    local rows = tables.size(10000, 200000)
    local echo = b:run(function() return test.server { echo = function() end } end)
    local pinger = a:run(function()
        local going, longest = true, 0
        return test.server {
            ping = function()
                while going do
                    local start = skynet.hpc()
                    skynet.call(echo, "lua", "echo")
                    longest = math.max(longest, skynet.hpc() - start)
                    skynet.sleep(0.1)
                end
                return longest
            end,
            stop = function() going = false end,
        }
    end)
    local pinging = a:async(function() return skynet.call(pinger, "lua", "ping") end)
    local took = a:run(function()
        local items, start = tables.items(rows, 200), skynet.hpc()
        sharedata.publish("items", items)
        skynet.send(pinger, "lua", "stop")
        return skynet.hpc() - start
    end)
    local slowest = pinging:join()
    test.note(("published in %.0f ms; slowest call %.0f ms"):format(took / 1e6, slowest / 1e6))
    test.eq(b:run(function() return sharedata.query("items")[rows].name end), "item" .. rows)
end)

test.case("a member with a smaller max_message than the others gets it too", function()
    local a, b = test.mesh(2, {
        config = function(id) return { max_message = id == 2 and "64KiB" or nil } end,
    })
    a:run(function() publish("text", { test.bytes(300000) }) end)
    test.ok(b:run(function() return read("text")[1] == test.bytes(300000) end))
end)
