-- Does things at random, in every place where Lua code can run, and checks what must hold anyway.
local nested = require "skynet.coroutine"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local me, lock = skynet.self(), require "skynet.queue"()
local peers, threads, timers, sent, seen = {}, {}, {}, {}, {}
local seed = tonumber((...))
_G.owner = me
-- For a neighbour that wants to see these globals go.
local watched = rawget(string, "erratic") or {}
watched[_G] = true

-- A pool's services would share the state of math.random.
local function roll(sides)
    seed = seed * 6364136223846793005 + 1442695040888963407
    return (seed >> 33) % sides + 1
end

local function pick(list)
    return list[roll(#list)]
end

-- Takes no memory when all is well, so it also works at the limit.
local function check(holds, what)
    if not holds then
        skynet.memlimit(1 << 40)
        test.fail(what)
    end
end

local deeds = {}

local function act(depth)
    check(skynet.self() == me and assert(load "return owner")() == me, "code runs as its own service")
    if depth > 0 then
        pick(deeds)(depth - 1)
    end
end

local function on(event, depth)
    return setmetatable({}, { [event] = function() return tostring(pcall(act, depth)) end })
end

local function work(depth)
    local _ <close> = on("__close", depth // 2)
    act(depth)
    act(depth)
end

local function call_with(caller, depth)
    local token = roll(1000000)
    local padding = pick { 1, ("x"):rep(roll(3000)), { { token } } }
    check(caller(pick(peers), "lua", "call", depth, token, padding) == token, "a reply is the call's own")
end

local function call_briefly(...)
    return skynet.calltimeout(roll(3) / 10, ...)
end

local function require_blocking()
    local name = "module" .. roll(3)
    package.loaded[name] = roll(3) > 1 and package.loaded[name] or nil
    package.preload[name] = function()
        skynet.yield()
        return assert(roll(4) > 1) and me
    end
    check((require(name) or me) == me, "a module is the service's own")
end

local function flood()
    local peer = pick(peers)
    for _ = 1, 9000 do
        assert(skynet.send(peer, "lua", "ignore"))
    end
end

-- Adds a deed that is done one time in so many that it is picked.
local function deed(odds, body)
    deeds[#deeds + 1] = function(depth)
        if roll(odds) == 1 then
            body(depth)
        end
    end
end

for _ = 1, 4 do
    deed(1, function(depth) call_with(skynet.call, depth) end)
end
deed(1, function(depth) call_with(call_briefly, depth) end)
deed(1, function(depth)
    local peer = pick(peers)
    sent[peer] = (sent[peer] or 0) + 1
    skynet.send(peer, "lua", "send", depth, sent[peer])
end)
deed(1, function(depth)
    for _ in skynet.request { pick(peers), "lua", "call", depth } { pick(peers), "lua", "call", 0 }:select(1) do
        assert(roll(2) == 1)
    end
end)
deed(1, function(depth) threads[roll(8)] = skynet.fork(work, depth) end)
deed(1, function(depth) timers[roll(8)] = skynet.timeout(pick { 0, 0.1 }, function() work(depth) end) end)
deed(9, function(depth) timers[roll(8)] = skynet.watch(pick(peers), function() act(depth) end) end)
deed(1, function() skynet.cancel(timers[roll(8)]) end)
deed(1, function() skynet.sleep(pick { 0, 0.1, 0.2 }, pick { false, "a", "b" }) end)
deed(1, function() skynet.wakeup(threads[roll(16)] or pick { "a", "b" }) end)
deed(3, function() pick { skynet.killthread, coroutine.close }(threads[roll(8)]) end)
deed(1, function() lock(function() assert(roll(9) > 1, skynet.yield()) end) end)
deed(1, require_blocking)
deed(1, function(depth) pcall(work, depth) end)
deed(1, function(depth) nested.wrap(work)(depth) end)
deed(9, function(depth) coroutine.resume(coroutine.create(work), depth) end)
deed(4, function(depth) string.gsub("x", ".", function() act(depth) end) end)
deed(1, function(depth) on("__gc", depth) end)
deed(9, function() collectgarbage(pick { "step", "collect" }) end)
deed(6, function(depth) error(pick { "a mistake", on("__tostring", depth) }) end)
deed(30, function() skynet.command("SIGNAL", skynet.address(pick(peers))) end)
deed(40, function() return skynet._proto end)
deed(60, skynet.exit)
deed(90, function() skynet.kill(pick(peers)) end)
deed(80, function() skynet.memlimit(pick { 1 << 40, collectgarbage "count" * 1024, 0 } + roll(20000)) end)
deed(150, flood)

local commands = { ignore = function() end }

function commands.meet(_, all)
    peers = all
end

function commands.send(source, depth, number)
    check(number > (seen[source] or 0), "a sender's messages keep their order")
    seen[source] = number
    work(depth)
end

function commands.call(_, depth, token)
    if roll(8) == 1 then
        local respond = skynet.response()
        skynet.timeout(0, function() respond(true, token) end)
        work(depth)
    else
        work(depth)
        skynet.retpack(token)
    end
end

skynet.start(function()
    skynet.dispatch("lua", function(_, source, command, ...)
        commands[command](source, ...)
    end)
end)
