local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

local function limited_main()
    skynet.memlimit(4 * 1024 * 1024)
    kit.serve { allocate = function(size) return #string.rep("x", size) end }
end

kit.case("memlimit fails the allocation and spares the service", function()
    local limited = kit.launch(limited_main)
    test.raises(skynet.call, limited, "lua", "allocate", 8 * 1024 * 1024)
    test.eq(skynet.call(limited, "lua", "allocate", 1000), 1000)
    test.eq(#string.rep("x", 8 * 1024 * 1024), 8 * 1024 * 1024, "other services have no limit")
end)

local counted_commands = {
    nothing = function() end,
    measure = function()
        local idle = skynet.mqlen()
        for _ = 1, 5 do skynet.send(skynet.self(), "lua", "nothing") end
        local queued, stat, handled = skynet.mqlen(), skynet.stat "mqlen", skynet.stat "message"
        skynet.call(skynet.self(), "lua", "nothing")
        return { idle = idle, queued = queued, stat = stat, handled = skynet.stat "message" - handled }
    end,
}

kit.case("mqlen and stat count queued and handled messages", function()
    local counted = test.server(counted_commands)
    test.eq(skynet.call(counted, "lua", "measure"), { idle = 0, queued = 5, stat = 5, handled = 7 })
    test.ok(skynet.stat "cpu" >= 0)
    test.eq(skynet.endless(), false)
end)

local function informative_main()
    skynet.info_func(function(...) return { asked = { ... } } end)
    skynet.start(function() end)
end

kit.case("debug protocol serves info mem stat and exit", function()
    local informative, probe = kit.launch(informative_main), kit.probe()
    test.eq(skynet.call(informative, "debug", "INFO", 1, "b"), { asked = { 1, "b" } })
    test.eq(skynet.call(probe, "debug", "INFO"), nil)
    test.ok(skynet.call(probe, "debug", "MEM") > 0)
    skynet.send(probe, "lua", "hold", "one")
    skynet.send(probe, "lua", "hold", "two")
    local stat = skynet.call(probe, "debug", "STAT")
    test.eq({ stat.task, stat.mqlen, type(stat.message), type(stat.cpu) }, { 2, 0, "number", "number" })
    skynet.send(probe, "debug", "EXIT")
    test.eq(kit.alive(probe), false)
end)

kit.case("after a full collection, garbage does not build up to the old size", function()
    local hog = kit.handler(function()
        local hoard, peak = {}, 0
        for i = 1, 200000 do hoard[i] = {} end
        collectgarbage "generational" -- which it leaves by itself while the heap only grows
        local full = collectgarbage "count"
        table.move({}, 1, #hoard, 1, hoard)
        collectgarbage()
        local kept = collectgarbage "count"
        for _ = 1, 200000 do
            hoard[1], peak = {}, math.max(peak, collectgarbage "count")
        end
        skynet.retpack(peak, kept, full)
    end)
    local peak, kept, full = skynet.call(hog, "lua")
    test.ok(peak < (2 * kept + full) / 2, ("%d KiB from %d, and %d before"):format(peak // 1, kept // 1, full // 1))
end)

test.case("the collector is generational until the state is large", function()
    local function mode_when_holding(bytes)
        local holder = kit.handler(function()
            local hoard = ("x"):rep(bytes)
            skynet.yield()
            skynet.retpack(collectgarbage "incremental", #hoard)
        end)
        return (skynet.call(holder, "lua"))
    end
    test.eq(mode_when_holding(1 << 20), "generational")
    test.eq(mode_when_holding(33 << 20), "incremental")
end)
