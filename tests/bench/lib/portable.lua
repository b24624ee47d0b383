-- Workloads for every interface, at sizes that nothing was tuned to. They use only the API that skynet
-- has too, so that the same file can be timed there. Each is { where, unit, function }, where "harbor"
-- and "cluster" need a node that has run wide.serve(), and the others need none.
local skynet = require "skynet"
local handler_code = require "handler_code"
require "skynet.manager"

local wide = { workloads = {}, names = {} }

local function define(name, where, unit, measure)
    wide.workloads[name], wide.names[#wide.names + 1] = { where, unit, measure }, name
end

local function seconds_since(began)
    return (skynet.hpc() - began) / 1e9
end

-- How often a second `step` runs, times what it counts for.
local function rate(count, step)
    local began, done = skynet.hpc(), 0
    repeat
        step()
        done = done + count
    until seconds_since(began) > (wide.seconds or 1)
    return done / seconds_since(began)
end

local function peer()
    return skynet.newservice "peer"
end

local function echoes(target, payload, count)
    return rate(count, function()
        for i = 1, count do skynet.call(target, "lua", "echo", i, payload) end
    end)
end

function wide.serve()
    skynet.name("PEER", peer())
    skynet.name("OTHER", peer())
    require("skynet.cluster").register("peer", peer())
end

local targets = {
    here = function() return peer(), peer() end,
    harbor = function()
        local harbor = require "skynet.harbor"
        return harbor.queryname "PEER", harbor.queryname "OTHER"
    end,
    cluster = function() return require("skynet.cluster").proxy("node1", "@peer") end,
}

-- Payloads

for _, where in ipairs { "here", "harbor", "cluster" } do
    for _, size in ipairs { { "0", 0 }, { "1k", 1 << 10 }, { "1m", 1 << 20 }, { "16m", 16000000 } } do
        define(("%s_%s"):format(where, size[1]), where, "calls/s", function()
            return echoes(targets[where](), ("x"):rep(size[2]), size[2] < 1 << 20 and 100 or 1)
        end)
    end
end

for _, size in ipairs { { "4k", 4 << 10 }, { "1m", 1 << 20 } } do
    define("harbor_stream_" .. size[1], "harbor", "sends/s", function()
        local sender, target, count = peer(), targets.harbor(), (8 << 20) // size[2]
        return rate(count, function() skynet.call(sender, "lua", "bulk", target, count, size[2]) end)
    end)
end

local function shaped(name, fill)
    define(name, "here", "calls/s", function()
        local value = {}
        fill(value)
        return echoes(peer(), value, 10)
    end)
end

shaped("table_deep", function(value)
    for _ = 1, 30 do
        value.next = { level = 1 }
        value = value.next
    end
end)
shaped("table_list", function(value)
    for i = 1, 10000 do value[i] = i * 3 end
end)
shaped("table_map", function(value)
    for i = 1, 10000 do value["key" .. i] = i + 0.5 end
end)

-- Many services, timers and calls

for _, count in ipairs { 10, 1000, 100000 } do
    define("services_" .. count, "here", "calls/s", function()
        local peers = {}
        for i = 1, count do peers[i] = peer() end
        return rate(count, function()
            for i = 1, count do skynet.call(peers[i], "lua", "echo", i) end
        end)
    end)
end

define("spawn_big_code", "here", "services/s", function()
    assert(io.open("handlers.lua", "w")):write(handler_code()):close()
    return rate(1, function()
        local agent = peer()
        skynet.call(agent, "lua", "run", "handlers.lua")
        skynet.call(agent, "lua", "exit")
    end)
end)

-- Runs `start(done)` this many times, and gives their rate up to the last `done`.
local function all_at_once(count, start)
    local began, left = skynet.hpc(), count
    local function done()
        left = left - 1
        return left == 0 and skynet.wakeup(start)
    end
    for i = 1, count do start(done, i) end
    skynet.wait(start)
    return count / seconds_since(began)
end

for _, count in ipairs { 100000, 1000000 } do
    define("pending_timers_" .. count, "here", "timers/s", function()
        return all_at_once(count, function(done, i) skynet.timeout(i * 7919 % 5 + 1, done) end)
    end)
    define("pending_calls_" .. count, "here", "calls/s", function()
        local target = peer()
        local function call(done)
            skynet.call(target, "lua", "echo")
            done()
        end
        return all_at_once(count, function(done) skynet.fork(call, done) end)
    end)
end

-- Other ways to call, and to wait

for kind, name in pairs { local_name = ".peer", global_name = "NAMED" } do
    define(kind, "here", "calls/s", function()
        skynet.name(name, peer())
        return echoes(name, nil, 100)
    end)
end
define("harbor_name", "harbor", "calls/s", function() return echoes("PEER", nil, 20) end)

define("c_service", "here", "calls/s", function()
    skynet.register_protocol { name = "text", id = 0, pack = tostring, unpack = skynet.tostring }
    local counter = skynet.launch "counter"
    return rate(100, function()
        for _ = 1, 100 do skynet.call(counter, "text", "add 1") end
    end)
end)

define("queue", "here", "sections/s", function()
    local lock = require "skynet.queue"()
    return rate(1000, function()
        for _ = 1, 1000 do lock(type, 1) end
    end)
end)

define("queue_contended", "here", "sections/s", function()
    local lock = require "skynet.queue"()
    local function section(done)
        lock(skynet.yield)
        done()
    end
    return rate(100, function()
        all_at_once(100, function(done) skynet.fork(section, done) end)
    end)
end)

define("fork_wakeup", "here", "pairs/s", function()
    return rate(100, function()
        for _ = 1, 100 do
            skynet.fork(skynet.wakeup, coroutine.running())
            skynet.wait()
        end
    end)
end)

for _, count in ipairs { 1, 2 } do
    define("pairs_" .. count, "here", "calls/s", function()
        local peers = { peer(), peer(), peer(), peer() }
        return rate(count * 100000, function()
            all_at_once(count, function(done, i)
                skynet.fork(function()
                    skynet.call(peers[i], "lua", "calls", peers[i + 2], 100000)
                    done()
                end)
            end)
        end)
    end)
end

-- Data and the log

local function item_table(rows)
    local items = {}
    for id = 1, rows do items[id] = { price = id, name = "item" .. id, stats = { attack = id % 97 } } end
    return items
end

define("sharedata_pairs", "here", "rows/s", function()
    local sharedata = require "skynet.sharedata"
    sharedata.new("items", item_table(20000))
    return rate(20000, function()
        for id, item in pairs(sharedata.query "items") do assert(item.price == id) end
    end)
end)

define("sharedata_random", "here", "rows/s", function()
    local sharedata = require "skynet.sharedata"
    sharedata.new("items", item_table(200000))
    local items = sharedata.query "items"
    return rate(1000, function()
        for _ = 1, 1000 do assert(items[math.random(200000)].stats.attack) end
    end)
end)

define("sharetable_random", "here", "rows/s", function()
    local sharetable = require "skynet.sharetable"
    sharetable.loadtable("items", item_table(20000))
    local items = sharetable.query "items"
    return rate(1000, function()
        for _ = 1, 1000 do assert(items[math.random(20000)].stats.attack) end
    end)
end)

define("garbage", "here", "requests/s", function()
    local items = item_table(30000)
    return rate(1000, function()
        for i = 1, 1000 do
            local request = { name = "move" .. i, stats = { attack = i } }
            if i % 50 == 0 then items[math.random(#items)].stats = request.stats end
        end
    end)
end)

define("sharedata_update", "here", "updates/s", function()
    local sharedata, items = require "skynet.sharedata", item_table(2000)
    sharedata.new("items", items)
    return rate(1, function()
        sharedata.update("items", items)
        assert(sharedata.query "items"[1].price == 1)
    end)
end)

for _, where in ipairs { "here", "harbor" } do
    define(where .. "_datacenter_set", where, "sets/s", function()
        local datacenter = require "skynet.datacenter"
        return rate(10, function()
            for i = 1, 10 do datacenter.set("scores", i, i) end
        end)
    end)
end

define("now", "here", "readings/s", function()
    return rate(1000, function()
        for _ = 1, 1000 do skynet.now() end
    end)
end)

define("log", "here", "lines/s", function()
    return rate(100, function()
        for i = 1, 100 do skynet.error("player", i, "has entered the room") end
        skynet.yield()
    end)
end)

-- Latency and cost at 1,000 calls a second: ten in each tick of 10 ms

local function paced_calls(target)
    local times = {}
    for _ = 1, 200 * (wide.seconds or 1) // 1 do
        skynet.sleep(1)
        for _ = 1, 10 do
            local began = skynet.hpc()
            skynet.call(target, "lua", "echo")
            times[#times + 1] = (skynet.hpc() - began) / 1000
        end
    end
    table.sort(times)
    return times
end

local neighbours = {
    alone = function() end,
    flood = function(other)
        local sender = peer()
        while true do skynet.call(sender, "lua", "sends", other, 2000) end
    end,
    -- In pieces, since skynet cannot take 100 MB at once.
    bulk = function(other)
        local sender = peer()
        while true do skynet.call(sender, "lua", "bulk", other, 25, 4000000) end
    end,
}

for _, where in ipairs { "here", "harbor" } do
    for _, kind in ipairs { "alone", "flood", "bulk" } do
        define(("%s_latency_%s"):format(where, kind), where, "us at p50, p99, p99.9", function()
            local target, other = targets[where]()
            skynet.fork(neighbours[kind], other)
            local times = paced_calls(target)
            return times[#times // 2], times[#times * 99 // 100], times[#times * 999 // 1000]
        end)
    end
    define(where .. "_cpu_per_call", where, "us", function()
        local target, began = targets[where](), os.clock()
        local count = #paced_calls(target)
        return (os.clock() - began) * 1e6 / count
    end)
end

return wide
