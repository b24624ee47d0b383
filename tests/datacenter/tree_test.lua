local datacenter = require "skynet.datacenter"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local get, set = datacenter.get, datacenter.set

local function nested(depth)
    return depth > 0 and { nested(depth - 1) } or true
end

test.case("set builds branches, and get reads any level", function()
    test.eq(get("world", "no", "such", "path"), nil)
    set("world", "north", 1, "fjord")
    set("world", "south", { warm = true, depth = 2.0, 10, 20 })
    test.eq(get("world", "north", 1.0), "fjord")
    test.eq(get("world", "north", "1"), nil)
    test.eq(get("world", "south", "depth"), 2.0)
    test.eq(get("world", "south", 2), 20)
    test.eq(get("world", "north", 1, "beyond"), nil)
    test.eq(get("world", nil, "ignored"),
        { north = { "fjord" }, south = { warm = true, depth = 2.0, 10, 20 } })
    test.eq(get(), nil)
end)

test.case("set returns the old value, and nil deletes", function()
    test.eq(set("a", "b", 1), nil)
    test.eq(set("a", "b", false), 1)
    set("a", "c", "kept")
    test.eq(set("a", "b", nil), false)
    test.eq(set("a", "c", nil), "kept")
    test.eq(get "a", {})
    test.eq(set "a", {})
    test.eq(get "a", nil)
end)

test.case("a key of any scalar type is the same inside a value and in a path", function()
    local keys = { true, false, 0, -1, 127, 128, 65536, -40000, math.maxinteger, math.mininteger,
        0.5, 1e300, math.huge, "", "\0", ("k"):rep(31), ("k"):rep(32), ("k"):rep(70000) }
    local whole = {}
    for i, key in ipairs(keys) do
        whole[key] = i
    end
    set("all", whole)
    for i, key in ipairs(keys) do
        test.eq(get("all", key), i)
        test.eq(set("all", key, -i), i)
        test.eq(datacenter.peek("all", key), -i)
        whole[key] = -i
    end
    test.eq(get "all", whole)
end)

test.case("holes, order and tables as keys survive", function()
    local list = {}
    for i = 1, 300 do
        list[i] = i
    end
    set("list", list)
    set("list", 301, 301)
    local position = 0
    for key in pairs(get "list") do
        position = position + 1
        test.eq(key, position)
    end
    set("holes", { 1, nil, 3, [100] = 4 })
    test.eq(get "holes", { [1] = 1, [3] = 3, [100] = 4 })
    set("keyed", { [{}] = 1, [{}] = 2 })
    local sum = 0
    for key, value in pairs(get "keyed") do
        test.eq(key, {})
        sum = sum + value
    end
    test.eq(sum, 3)
end)

test.case("any mix of whole and partial writes reads as a Lua table does", function()
    local seed = math.random(1 << 30)
    math.randomseed(seed)
    local keys = { 1, 2, 3, 4, 300, -1, 0.5, true, "a", "b", "\255", ("k"):rep(40) }
    local function key() return keys[math.random(#keys)] end
    local function value(depth)
        if depth == 0 or math.random(3) == 1 then
            return ({ 7, 0.5, false, "text", ("x"):rep(math.random(9000)) })[math.random(6)]
        end
        local made, is_list = {}, math.random(2) == 1
        for i = 1, math.random(0, 14) do
            made[is_list and i or key()] = value(depth - 1)
        end
        return made
    end
    local model = {}
    for step = 1, 600 do
        local what = ("seed %d, step %d"):format(seed, step)
        local path, place, last = { "root" }, model, "root"
        while math.random(12) > #path and (place[last] == nil or type(place[last]) == "table") do
            place[last] = place[last] or {}
            place, last = place[last], key()
            path[#path + 1] = last
        end
        local old, new = place[last], value(math.max(0, 4 - #path))
        test.eq(get(table.unpack(path)), old, what)
        path[#path + 1] = new
        test.eq(set(table.unpack(path, 1, #path + (new == nil and 1 or 0))), old, what)
        place[last] = new
        if step % 50 == 0 then
            test.eq(get "root", model.root, what)
            test.ok(datacenter.cas(model.root, model.root, "root"), what)
        end
    end
end)

test.case("a large table gives its memory back as its parts are deleted", function()
    local held = require("skynet.sharedata").memory
    local whole, before = { small = 1, parts = {} }, held()
    for i = 1, 100 do
        whole.parts[i] = { ("x"):rep(10000) }
    end
    set("whole", whole)
    test.ok(held() - before > 1000000)
    for i = 2, 100 do
        set("whole", "parts", i, nil)
    end
    test.ok(held() - before < 100000)
    test.eq(get "whole", { small = 1, parts = { whole.parts[1] } })
end)

test.case("a result over max_message raises", { config = { max_message = "1MiB" } }, function()
    set("large", 1, ("x"):rep(600000))
    set("large", 2, ("x"):rep(600000))
    test.raises("it is done, but its result .* is over max_message", set, "large", 1)
    test.eq(get "large", 1)
end)

test.case("a returned table is the caller's own", function()
    local given = { list = { 1 } }
    set("config", given)
    given.list[1] = 2
    get("config").list[1] = 3
    test.eq(get "config", { list = { 1 } })
end)

test.case("a bad write raises, and changes nothing", function()
    set("a", "n", 1)
    test.raises("a%.n%[2%] lies under a value that is no table", set, "a", "n", 2, true)
    test.raises("key expected, got nil", set, "a", nil, 1)
    test.raises("key expected, got table", get, "a", {})
    test.raises("NaN", set, "a", 0 / 0, 1)
    test.raises("field cb is a function", set, "a", { cb = print })
    test.raises("more than 200 levels", set, "a", "deep", nested(199))
    test.raises("at most 67108864 bytes", set, "a", ("x"):rep(64 << 20))
    local row, rows = { ("\1"):rep(1024):byte(1, -1) }, {}
    for i = 1, 16384 do
        rows[i] = row
    end
    test.raises("at most 16777216 values", set, "a", rows)
    test.eq(get "a", { n = 1 })
    set("a", "deep", nested(198))
    test.eq(get("a").deep, nested(198))
end)

test.case("cas compares by content, and gives what it found", function()
    test.eq({ datacenter.cas(nil, 1, "a", "n") }, { true })
    test.eq({ datacenter.cas(nil, 2, "a", "n") }, { false, 1 })
    test.eq({ datacenter.cas(1.0, { x = 1, y = { 2 } }, "a", "n") }, { true, 1 })
    test.eq((datacenter.cas({ x = 1 }, 3, "a", "n")), false)
    test.eq((datacenter.cas({ x = 1, y = { 2 } }, nil, "a", "n")), true)
    test.eq((datacenter.cas(false, 1, "b", "n")), false)
    test.eq({ get "a", get "b" }, { {} })
    test.raises("key expected", datacenter.cas, 1, 2)
end)

test.case("wait ends when its own path has a value, and raises when that becomes a branch", function()
    local leaf = test.async(datacenter.wait, "door", "open")
    local branch = test.async(datacenter.wait, "hall", "lamp")
    local inside = test.async(datacenter.wait, "house", "roof", "tile")
    skynet.yield()
    set("door", "colour", "red")
    set("door", "open", nil)
    set("door", "open", "by", nil)
    set("door", "open", nil)
    set("house", { roof = {} })
    test.eq({ leaf.done, branch.done, inside.done }, { false, false, false })
    set("door", "open", false)
    set("hall", "lamp", "lit", true)
    set("house", { roof = { tile = "clay" } })
    test.eq({ leaf:join(), inside:join() }, { false, "clay" })
    test.raises("become a branch, by a write to hall.lamp.lit", branch.join, branch)
    test.eq(datacenter.wait("hall", "lamp"), { lit = true })
    test.eq(datacenter.wait("door", "open"), false)
end)

test.case("a value that is deleted at once still ends a wait", function()
    local wait = test.async(datacenter.wait, "flash")
    skynet.yield()
    skynet.fork(set, "flash", 1)
    skynet.fork(set, "flash", nil)
    test.eq(wait:join(), 1)
end)

test.case("watch reports changes at, below and above its path, in order", function()
    local seen = {}
    local cancel = datacenter.watch(function(...) seen[#seen + 1] = table.pack(...) end, "a", "b")
    set("a", "b", "c", 1)
    set("a", "b", "c", 1)
    set("a", "other", 1)
    set("a", { b = { c = 1 } })
    set("a", { b = 2 })
    set("a", "b", 3)
    set("a", nil)
    cancel()
    cancel()
    set("a", "b", 4)
    test.eq(seen, {
        { 1, "a", "b", "c", n = 4 },
        { 2, "a", "b", n = 3 },
        { 3, "a", "b", n = 3 },
        { nil, "a", "b", n = 3 },
    })
end)

test.case("a watcher that is far behind skips to the present, and goes on", function()
    local gate = test.folder() .. "/open"
    local seen = {}
    local watcher = test.server {
        watch = function()
            datacenter.watch(function(value, ...)
                seen[#seen + 1] = select("#", ...) == 1 and { #value.page } or #value
            end, "book")
        end,
        stick = function() os.execute("until [ -e " .. gate .. " ]; do sleep 0.02; done") end,
        seen = function() return seen end,
    }
    skynet.call(watcher, "lua", "watch")
    skynet.send(watcher, "lua", "stick")
    local size = 16 << 20
    for i = 1, 7 do
        set("book", "page", ("x"):rep(i <= 4 and size + i or i))
    end
    test.write(gate, "")
    test.logged "64 MiB behind in a datacenter.watch"
    skynet.call(watcher, "lua", "seen")
    set("book", "page", "x")
    test.eq(skynet.call(watcher, "lua", "seen"), { size + 1, size + 2, size + 3, size + 4, { 7 }, 1 })
end)

test.case("watches and waits end with their service", function()
    for round = 1, 20 do
        skynet.kill(test.spawn(function()
            datacenter.watch(function() end, "x")
            skynet.fork(datacenter.wait, "x", round, "never")
            skynet.yield()
        end))
        set("x", round, "never", round)
    end
    test.eq(#get "x", 20)
end)
