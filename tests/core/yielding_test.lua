local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

kit.case("skynet coroutine mixes blocking calls with its own yields", function()
    local co = require "skynet.coroutine"
    local probe = kit.probe()
    local thread = co.create(function(first)
        local reply = skynet.call(probe, "lua", "hold", "gate", first)
        return co.yield("SUSPEND", reply), "end"
    end)
    test.eq(co.status(thread), "suspended")
    local resumer = test.async(co.resume, thread, "payload")
    skynet.call(probe, "lua", "holding", "gate")
    test.eq(co.status(thread), "blocked")
    test.eq((co.resume(thread)), false, "resuming a blocked coroutine")
    skynet.call(probe, "lua", "release", "gate")
    test.eq({ resumer:join() }, { true, "SUSPEND", "payload" })
    test.eq({ co.resume(thread, "back") }, { true, "back", "end" })
    test.eq(co.status(thread), "dead")
end)

kit.case("call works inside pcall metamethods iterators and close", function()
    local probe = kit.probe()
    local function echo(value) return (skynet.call(probe, "lua", "echo", value)) end
    test.eq({ pcall(pcall, echo, 1) }, { true, true, 1 })
    test.eq({ xpcall(function() error(echo { code = 7 }) end, function(e) return e.code end) }, { false, 7 })
    local closed
    do
        local object <close> = setmetatable({}, {
            __index = function(_, key) return echo(key .. "!") end,
            __add = function(_, n) return echo(n + 1) end,
            __close = function() closed = echo "closed" end,
        })
        test.eq({ object.key, object + 4 }, { "key!", 5 })
    end
    test.eq(closed, "closed")
    local sum = 0
    for i in function(_, last) return echo(last < 4 and last + 1 or nil) end, nil, 0 do sum = sum + i end
    test.eq(sum, 10)
end)

kit.case("require may block and concurrent requires load once", function()
    local first, second = test.async(require, "slow_module"), test.async(require, "slow_module")
    local module = first:join()
    test.eq(module, { answer = 42 })
    test.ok(rawequal(second:join(), module), "both get the same table")
    test.eq(_G.slow_module_loads, 1)
end)

kit.case("to be closed variables close when a handler raises", function()
    local order, record = kit.journal()
    local function guard(name)
        return setmetatable({}, { __close = function() record(name) end })
    end
    skynet.dispatch("lua", function()
        local _ <close> = guard "outer"
        local _ <close> = guard "inner"
        skynet.yield()
        error "giving up"
    end)
    test.raises(skynet.call, skynet.self(), "lua")
    test.eq(order, { "inner", "outer" })
end)
