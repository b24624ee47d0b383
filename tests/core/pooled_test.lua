-- What services that share a Lua state keep to themselves.
local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

test.defaults { config = { pooled = "agent, room", pool_states = 1 } }

-- Launches two neighbours, and gives a function for each that runs source text there.
local function neighbours()
    test.service("agent", function()
        kit.serve { run = function(source, ...) return assert(load(source))(...) end }
    end)
    local function launch()
        local handle = skynet.newservice "agent"
        return function(...) return skynet.call(handle, "lua", "run", ...) end, handle
    end
    local a, first = launch()
    local b, second = launch()
    return a, b, first, second
end

test.case("neighbours share a state, and the standard library's tables", function()
    local a, b = neighbours()
    a "string.shout = string.upper"
    test.eq(b "return ('a'):shout()", "A")
    test.eq(rawget(string, "shout"), nil)
end)

test.case("a hook that a service leaves on its coroutine does not pass to a neighbour", function()
    local a, b = neighbours()
    a "debug.sethook(function() end, 'l')"
    test.eq(b "return debug.gethook()", nil)
end)

test.case("a hook that a service sets while it loads does not pass to a neighbour", function()
    test.service("room", function()
        debug.sethook(function() end, "l")
        kit.serve {}
    end)
    skynet.newservice "room"
    local a = neighbours()
    test.eq(a "return (select(2, debug.gethook()))", nil)
end)

test.case("globals, modules and the skynet table are each service's own", function()
    local a, b = neighbours()
    local path = test.write("counter.lua", "local n = 0; return function() n = n + 1; total = n; return n end")
    local count = "package.path = ...; return require('counter')(), total"
    local pattern = path:gsub("counter", "?")
    test.eq({ a(count, pattern) }, { 1, 1 })
    test.eq({ a(count, pattern) }, { 2, 2 })
    test.eq({ b(count, pattern) }, { 1, 1 })
    a "require('skynet').extra = 1; package.preload.mine = print; package.loaded.fake = 1"
    test.eq({ b "return require('skynet').extra, package.preload.mine, package.loaded.fake" }, {})
    a "setmetatable(_G, { __index = function(_, name) return name .. '!' end })"
    test.eq({ a "return absent, load('return nested')()", (b "return absent") }, { "absent!" })
    test.eq(b "return getmetatable(_G), _G == package.loaded._G", nil)
    test.ok(b "local n = 0; for _ in pairs(require 'skynet') do n = n + 1 end; return n > 60")
end)

test.case("errors keep their file and line", function()
    local a = neighbours()
    local path = test.write("fails.lua", "local x = 1\n\nerror 'third line'")
    test.raises("fails.lua:3: third line", a, "dofile(...)", path)
end)

test.case("a finalizer runs as the service that set it, whoever collects", function()
    local a, b, first = neighbours()
    local probe = kit.probe()
    a([[
        local skynet, probe = require "skynet", ...
        name = "a"
        local class = { __gc = function(self)
            skynet.send(probe, "lua", "note", { skynet.self(), load("return name")(), self.field })
        end }
        collectgarbage()
        assert(getmetatable(setmetatable({ field = 1 }, class)).__gc)
    ]], probe)
    b "name = 'b'; collectgarbage(); collectgarbage(); assert(load('return name')() == 'b')"
    test.eq(skynet.call(probe, "lua", "notes", 1), { { first, "a", 1 } })
end)

test.case("no service can stop the collector for the others", function()
    local a, b = neighbours()
    a "collectgarbage 'stop'; collectgarbage 'generational'"
    test.eq(b "return collectgarbage 'isrunning'", true)
end)

test.case("a service that has ended leaves nothing in the state", function()
    local a = neighbours()
    local function churn()
        for _ = 1, 300 do
            local agent = skynet.newservice "agent"
            skynet.call(agent, "lua", "run", [[
                local skynet = require "skynet"
                data = ("x"):rep(1000) .. skynet.self()
                skynet.timeout(1e6, function() return data end)
                skynet.fork(skynet.wait, {})
                setmetatable({}, { __gc = function() end })
                package.preload.waiting = function() coroutine.yield() end
                coroutine.wrap(require)("waiting")
            ]])
            skynet.kill(agent)
        end
        kit.settle()
        return a "for _ = 1, 3 do repeat until collectgarbage 'step' end; return collectgarbage 'count'"
    end
    local before = churn()
    test.ok(churn() < before + 20)
end)

test.case("killing a neighbour's loop frees the pool", { real_time = true }, function()
    local a, b, first = neighbours()
    local job = test.async(a, "require('skynet').error 'looping'; require('kit').burn(100)")
    test.logged "looping"
    skynet.kill(first)
    test.raises("killed", job.join, job)
    test.eq(b "return 1", 1)
end)

test.case("a paused sender does not pause its neighbours", { real_time = true }, function()
    local a, b, first = neighbours()
    local slow = kit.handler(function() kit.burn(0.001) end)
    local job = test.async(a, "local skynet = require 'skynet'; while skynet.send(..., 'lua') do end", slow)
    test.logged "May overload"
    test.eq({ b "return 1", job.done }, { 1, false })
    skynet.kill(first)
    skynet.kill(slow)
    test.raises(job.join, job)
end)
