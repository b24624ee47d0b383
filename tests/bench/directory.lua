local bench = require "bench"
local datacenter = require "skynet.datacenter"
local group = require "skynet.group"
local harbor = require "skynet.harbor"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local function list_of(count, make)
    local list = {}
    for i = 1, count do
        list[i] = make(i)
    end
    return list
end

local function row(i)
    return { id = i, name = "item" .. i, price = i * 3, tags = { 1, 2 } }
end

local function sets(width, make_value)
    local value = make_value and make_value()
    return bench.rate(width, function(lane)
        datacenter.set("score", lane, value or skynet.now())
        return 1
    end)
end

-- The writer is not the master.
local function on_nodes(count, name, width, options)
    options = options or {}
    bench.case(name, "sets/s", function()
        local _, writer = test.mesh(count, bench.options(options.config))
        return writer:run(function()
            datacenter.set("score", list_of(options.keys or 0, math.abs))
            return sets(width, options.value)
        end)
    end)
end

local DURABLE = { config = { datacenter = "durable" } }

on_nodes(2, "datacenter_set_2_nodes", 1)
on_nodes(3, "datacenter_set", 1)
on_nodes(3, "datacenter_set_big", 1, { keys = 1000000 })
on_nodes(3, "datacenter_sets", 128)
on_nodes(3, "datacenter_sets_row", 128, { value = function() return row(1) end })
on_nodes(3, "datacenter_set_64k", 1, { value = function() return ("x"):rep(65536) end })
on_nodes(3, "datacenter_set_10k_rows", 1, { value = function() return list_of(10000, row) end })
on_nodes(3, "durable_set", 1, DURABLE)
on_nodes(3, "durable_sets", 128, DURABLE)

bench.alone("lone_set", "sets/s", function() return sets(1) end)

-- The slowest call between the two other nodes while one writes.
local function stall(name, write)
    bench.case(name, "ms", function()
        local master, writer, bystander = test.mesh(3, bench.options())
        local echo = master:run(test.server, { echo = function() end })
        local calls = bystander:async(function()
            local slowest = 0
            while not datacenter.peek "done" do
                local began = skynet.hpc()
                skynet.call(echo, "lua", "echo")
                slowest = math.max(slowest, skynet.hpc() - began)
                skynet.sleep(0.1)
            end
            return slowest / 1e6
        end)
        writer:run(write)
        writer:run(datacenter.set, "done", true)
        return calls:join()
    end)
end

local function write_twice(value)
    datacenter.set("large", value)
    datacenter.set("large", 1, 0)
    datacenter.set("large", value)
end

stall("stall_1m_numbers", function() write_twice(list_of(1000000, math.abs)) end)
stall("stall_100k_rows", function() write_twice(list_of(100000, row)) end)
stall("stall_1m_rows", function() write_twice(list_of(1000000, row)) end)
stall("stall_1m_keys", function()
    local players = {}
    for i = 1, 1000000 do
        players["player" .. i] = i
    end
    write_twice(players)
end)

-- Until the other node has them all.
for _, count in ipairs { 10000, 100000 } do
    bench.case(("global_names_%dk"):format(count // 1000), "names/s", function()
        local master, node = test.mesh(2, bench.options())
        local began = skynet.hpc()
        node:run(function()
            for i = 1, count do
                skynet.name("PLAYER" .. i, skynet.self())
            end
        end)
        master:run(harbor.queryname, "PLAYER" .. count)
        return count / (skynet.hpc() - began) * 1e9
    end)
end

local function each_100_times(step)
    return bench.rate(1, function()
        for i = 1, 100 do
            step(i)
        end
        return 100
    end)
end

bench.alone("global_name_call", "calls/s", function()
    skynet.name("ECHO", test.server { echo = function() end })
    return each_100_times(function() skynet.call("ECHO", "lua", "echo") end)
end)

bench.case("group_pick", "picks/s with a key, and without", function()
    local a, b = test.mesh(2, bench.options())
    b:run(list_of, 16, function() group.join("rooms", test.server {}) end)
    return a:run(function()
        return each_100_times(function(i) group.pick("rooms", i) end),
            each_100_times(function() group.pick "rooms" end)
    end)
end)
