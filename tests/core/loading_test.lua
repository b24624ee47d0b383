-- Where code comes from.
local skynet = require "skynet"
local test = require "skynet.test"
local kit = require "kit"

local function read_in_new_service(path)
    local reader = test.server { read = function() return dofile(path) end }
    return skynet.call(reader, "lua", "read")
end

kit.case("the cache serves the first version until it forgets the file", function()
    local one, two = test.write("one.lua", "return 1"), test.write("two.lua", "return 1")
    test.eq({ read_in_new_service(one), read_in_new_service(two) }, { 1, 1 })
    test.write(one, "return 2")
    test.write(two, "return 2")
    test.eq(read_in_new_service(one), 1)
    skynet.cache.clear(one)
    test.eq({ read_in_new_service(one), read_in_new_service(two) }, { 2, 1 })
    skynet.cache.mode "OFF"
    test.eq({ skynet.cache.mode(), dofile(two) }, { "OFF", 2 })
    skynet.cache.clear()
    test.eq(read_in_new_service(two), 2)
end)

kit.case("code that states use in place outlives the cache and the other states", function()
    local source = ("sum = sum + 1.5\n"):rep(20000)
    local path = test.write("long.lua", "return function(sum)\n" .. source .. "error(sum .. '') end")
    local function loader()
        local loaded
        return test.server {
            load = function() loaded = dofile(path) end,
            run = function() return select(2, pcall(loaded, 1)), #string.dump(loaded) end,
        }
    end
    local first, second = loader(), loader()
    skynet.call(first, "lua", "load")
    skynet.call(second, "lua", "load")
    skynet.cache.clear()
    require("skynet.manager").kill(first)
    test.write(path, "return print")
    dofile(path)
    local message, size = skynet.call(second, "lua", "run")
    test.match(message, "long.lua:20002: 30001.0$")
    test.eq(size > 20000 * 4, true)
end)

test.case("a state counts no copy of the instructions of a file", function()
    local path = test.write("long.lua", "local sum = 0\n" .. ("sum = sum + 1\n"):rep(100000))
    local limited = test.server {
        load = function()
            _G.kept = loadfile(path)
            skynet.memlimit(400000)
            return #("x"):rep(1000)
        end,
    }
    test.eq(skynet.call(limited, "lua", "load"), 1000)
end)

kit.case("files load as Lua itself would load them", function()
    local marked = test.write("marked.lua", "\239\187\191#!/usr/bin/lua\r\nerror 'here' -- no newline")
    test.raises("marked.lua:2: here", dofile, marked)
    test.eq(dofile(test.write("binary.luac", string.dump(load "return 5"))), 5)
    test.match(select(2, loadfile("binary.luac", "t")), "binary chunk")
    test.match(select(2, loadfile(test.write("sly.lua", "end, function()"))), "sly.lua:1:")
    test.match(select(2, loadfile "absent.lua"), "cannot open absent.lua")
    local environment = {}
    loadfile(test.write("sets.lua", "value = ..."), "bt", environment)(3)
    test.eq({ environment.value, _G.value }, { 3 })
end)

kit.case("ours win for skynet's names, and the user's for the rest", function()
    package.path = "./?.lua;" .. package.path
    test.write("skynet/queue.lua", "return 'theirs'")
    test.write("http/url.lua", "return 'theirs'")
    test.write("skynet/extra.lua", "return 'theirs'")
    test.eq(type(require "skynet.queue"), "function")
    test.eq({ require "http.url", require "skynet.extra" }, { "theirs", "theirs" })
end)

kit.case("a module that fails or requires itself says so, and can be tried again", function()
    package.path = "./?.lua"
    test.write("circle.lua", "require 'circle'")
    test.raises("circular dependency", require, "circle")
    test.write("flaky.lua", "require('skynet').sleep(1); assert(_G.ready, 'not yet'); return 1")
    local first, second = test.async(require, "flaky"), test.async(require, "flaky")
    test.raises("not yet", first.join, first)
    test.raises("not yet", second.join, second)
    _G.ready = true
    test.eq(require "flaky", 1)
    test.raises("module 'absent' not found:.*no file './absent.lua'", require, "absent")
end)

test.case("a loader of the user's gets skynet's globals, after which preload is its job", function()
    local folder = test.folder()
    test.write(folder .. "/loader.lua", [[
        local skynet = require "skynet"
        local line, path, preload = ..., LUA_SERVICE, LUA_PRELOAD
        skynet.start(function() skynet.error("loaded", line, path, preload) end)
    ]])
    local preload = test.write(folder .. "/preload.lua", "")
    local node = test.node { config = {
        start = "game 1", lualoader = folder .. "/loader.lua", luaservice = "x/?.lua", preload = preload,
    } }
    node:logged "loaded game 1 %S*x/%?.lua /.*preload.lua"
    test.eq(node:stop(), 0)
end)

test.case("states that are copies of one image share nothing", function()
    local function draw()
        local drawer = test.server { draw = function()
            local before = rawget(string, "mark")
            rawset(string, "mark", true)
            return math.random(math.maxinteger), before
        end }
        return skynet.call(drawer, "lua", "draw")
    end
    local first, second = { draw() }, { draw() }
    test.ok(first[1] ~= second[1])
    test.eq({ first[2], second[2] }, {})
end)

test.case("clearing the cache frees the old code", function()
    local path = test.write("large.lua", ("_G.text = '%s'"):format(("x"):rep(200000)))
    local node = test.node()
    local function rounds()
        for _ = 1, 80 do
            skynet.cache.clear(path)
            skynet.send(test.spawn(function() dofile(path) end), "debug", "EXIT")
        end
    end
    node:run(rounds)
    local before = node:rss()
    node:run(rounds)
    test.ok(test.build:find "address" or test.build:find "thread" or node:rss() - before < 10 << 20)
end)

kit.case("a module that fails in a coroutine of the program's own can be required again", function()
    for _, step in ipairs { error, function(text) skynet.init(function() error(text, 0) end) end } do
        package.loaded.flaky = nil
        package.preload.flaky = function() step "not yet" end
        local ok, failure = coroutine.resume(coroutine.create(require), "flaky")
        test.eq(ok, false)
        test.contains(failure, "not yet")
        package.preload.flaky = function() return "loaded" end
        test.eq(require "flaky", "loaded")
    end
end)
