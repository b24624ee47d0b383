local skynet = require "skynet"
local test = require "skynet.test"
local bench = require "bench"
local handler_code = require "handler_code"

local function peers(count)
    local list = {}
    for i = 1, count do list[i] = skynet.newservice "peer" end
    return list
end

local function echoes(width, target, payload)
    return bench.rate(width, function()
        for i = 1, 20 do assert(skynet.call(target, "lua", "echo", i, payload) == i) end
        return 20
    end)
end

local function stream(target, senders)
    return bench.rate(#senders, function(lane)
        return skynet.call(senders[lane], "lua", "sends", target, 2000)
    end)
end

-- Messages

bench.alone("call", "calls/s", function() return echoes(1, peers(1)[1]) end)

bench.alone("call_pairs", "calls/s", function()
    local clients, servers = peers(64), peers(64)
    return bench.rate(64, function(lane)
        return skynet.call(clients[lane], "lua", "calls", servers[lane], 200)
    end)
end)

bench.alone("call_record", "calls/s", function()
    local bag = {}
    for slot = 1, 10 do bag[slot] = { id = 1000 + slot, count = slot, bound = slot % 2 == 0 } end
    local position = { x = 10.5, y = -3.25, z = 99.0 }
    return echoes(1, peers(1)[1],
        { id = 123456789, name = "traveller", level = 57, position = position, bag = bag })
end)

bench.alone("fan_in", "messages/s", function() return stream(peers(1)[1], peers(8)) end)

bench.alone("ring", "hops/s", function()
    local ring = peers(500)
    for i, peer in ipairs(ring) do skynet.call(peer, "lua", "link", ring[i % #ring + 1]) end
    return bench.rate(1, function()
        skynet.call(ring[1], "lua", "lap", #ring * 20)
        return #ring * 20
    end)
end)

bench.alone("multicast", "messages/s", function()
    local channel, listeners = require("skynet.multicast").new(), peers(200)
    for _, peer in ipairs(listeners) do skynet.call(peer, "lua", "subscribe", channel.channel) end
    return bench.rate(1, function()
        for i = 1, 100 do channel:publish("moved", i) end
        local delivered = 0
        for _, peer in ipairs(listeners) do
            delivered = delivered + skynet.call(peer, "lua", "drain")
        end
        return delivered
    end)
end)

bench.alone("timers", "timers/s", function()
    return bench.rate(1, function()
        local left, token = 50000, {}
        local function fired()
            left = left - 1
            if left == 0 then skynet.wakeup(token) end
        end
        for i = 1, left do skynet.timeout(i % 2, fired) end
        skynet.wait(token)
        return 50000
    end)
end)

-- Services, each with a state of its own and then pooled

local function footprint(pooled, count, module)
    local lua_path = ("%s/lib/?.lua;%s"):format(test.here,
        test.write("big_module.lua", handler_code()):gsub("big_module", "?"))
    local node = test.node(bench.options { pooled = pooled, lua_path = lua_path })
    local before = node:rss()
    node:run(function()
        for _, peer in ipairs(peers(count)) do skynet.call(peer, "lua", "load", module) end
    end)
    return (node:rss() - before) / 1024 / count
end

for _, prefix in ipairs { "", "pooled_" } do
    local pooled = prefix ~= "" and "peer" or nil
    bench.alone(prefix .. "spawn", "services/s", function()
        return bench.rate(4, function()
            skynet.call(skynet.newservice "peer", "lua", "exit")
            return 1
        end)
    end, { pooled = pooled, logger = "/dev/null" })
    bench.case(prefix .. "idle_kib", "KiB/service", function()
        return footprint(pooled, 5000, "skynet")
    end)
    bench.case(prefix .. "big_code_kib", "KiB/service", function()
        return footprint(pooled, 500, "big_module")
    end)
end

-- Data

local function item_table(rows)
    local items = {}
    for id = 1, rows do
        local stats = { attack = id % 97, weight = id / 8 }
        items[id] = { price = id, name = "item" .. id, stats = stats }
    end
    return items
end

local function shared_reads(rows)
    local sharedata = require "skynet.sharedata"
    sharedata.new("items", item_table(20000))
    local items, id = sharedata.query "items", 1
    return bench.rate(1, function()
        for _ = 1, 10000 do
            id = (id + 7918) % rows + 1
            local item = items[id]
            assert(item.price == id and item.stats.attack == id % 97)
        end
        return 10000
    end)
end

bench.alone("sharedata_hot", "rows/s", function() return shared_reads(500) end)
bench.alone("sharedata_scan", "rows/s", function() return shared_reads(20000) end)

bench.alone("lua_compute", "rounds/s", function()
    return bench.rate(1, function()
        local items, names = item_table(2000), {}
        table.sort(items, function(a, b)
            return a.stats.attack * 1e6 + a.price < b.stats.attack * 1e6 + b.price
        end)
        for i, item in ipairs(items) do names[i] = item.name:upper() end
        return #table.concat(names) > 0 and 1 or 0
    end)
end)

bench.alone("log", "lines/s", function()
    return bench.rate(1, function()
        for i = 1, 1000 do skynet.error("player", i, "has moved to the next room") end
        return 1000
    end)
end, { logger = "/dev/null" })

bench.case("socket_requests", "requests/s", function()
    if not test.which "wrk" then test.skip "wrk is not installed" end
    local port = test.port()
    test.node(bench.options()):run(function()
        local socket = require "skynet.socket"
        socket.start(socket.listen("127.0.0.1", port), function(id)
            skynet.fork(function()
                socket.start(id)
                while socket.readline(id, "\r\n\r\n") do
                    socket.write(id, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                end
                socket.close(id)
            end)
        end)
    end)
    local output = test.execute { "wrk", "-t1", "-c64", ("-d%ds"):format(math.ceil(bench.seconds)),
        ("http://127.0.0.1:%d/"):format(port) }
    return tonumber(test.match(output, "Requests/sec:%s*(%S+)"))
end)

-- Two nodes

local function across_harbor(name, unit, workload)
    bench.case(name, unit, function()
        local remote, here = test.mesh(2, bench.options())
        return here:run(workload, remote:run(function()
            require("skynet.datacenter").set("flags", "double_xp", true)
            return peers(1)[1]
        end))
    end)
end

across_harbor("harbor_call", "calls/s", function(peer) return echoes(1, peer) end)
across_harbor("harbor_calls", "calls/s", function(peer) return echoes(128, peer) end)
across_harbor("harbor_send", "messages/s", function(peer) return stream(peer, peers(4)) end)
across_harbor("harbor_64k", "calls/s", function(peer) return echoes(4, peer, ("x"):rep(65536)) end)

across_harbor("datacenter_get", "gets/s", function()
    local datacenter = require "skynet.datacenter"
    return bench.rate(1, function()
        for _ = 1, 100 do assert(datacenter.get("flags", "double_xp") == true) end
        return 100
    end)
end)

for _, shape in ipairs { { "cluster_call", 1 }, { "cluster_calls", 128 } } do
    bench.case(shape[1], "calls/s", function()
        local cluster = require "skynet.cluster"
        local remote, here = test.cluster(2, bench.options())
        remote:run(function() cluster.register("peer", peers(1)[1]) end)
        return here:run(function()
            return bench.rate(shape[2], function()
                for i = 1, 20 do assert(cluster.call("node1", "@peer", "echo", i) == i) end
                return 20
            end)
        end)
    end)
end
