local skynet = require "skynet"
local sharedata = require "skynet.sharedata"
local test = require "skynet.test"
local tables = require "tables"

local MIXED = { 10, nil, { 30 }, name = "n", [-1] = false, [50] = 1.0, [0.5] = "half", [true] = {} }

--- Enough reads to have the table cached.
local function heat(shared, key)
    for _ = 1, 2000 do
        local _ = shared[key]
    end
end

local function walk(items, times)
    local sum = 0
    for _ = 1, times do
        for id, item in ipairs(items) do
            sum = sum + item.price + item.stats.attack - id % 97
        end
    end
    return sum
end

test.case("a shared table reads like a plain one, cold and hot", function()
    sharedata.new("mixed", MIXED)
    local mixed = sharedata.query "mixed"
    for _ = 1, 2 do
        local by_pairs, by_next = {}, {}
        for key, value in pairs(mixed) do
            by_pairs[key] = sharedata.copy(value)
        end
        for key, value in next, mixed do
            by_next[key] = sharedata.copy(value)
        end
        test.eq({ by_pairs, by_next }, { MIXED, MIXED })
        test.eq({ #mixed, rawlen(mixed), #mixed[true], next(mixed[true]) }, { #MIXED, #MIXED, 0 })
        test.eq({ mixed[1.0], rawget(mixed, "name"), mixed.absent, mixed[print] }, { 10, "n" })
        test.eq({ mixed[0 / 0], mixed[nil], mixed.__index, getmetatable(mixed) }, {})
        test.ok(mixed[3] == mixed[3] and type(mixed) == "table")
        test.raises("field name: a shared table is read%-only", function() mixed.name = 1 end)
        test.raises("read%-only", table.insert, mixed[3], 1)
        test.raises(setmetatable, mixed, {})
        heat(mixed, "name")
        heat(mixed[3], 1)
    end
end)

test.case("a table that is often asked for what it lacks stays right", function()
    local function version(n)
        return { row = { n, { n }, name = "v" .. n, part = { n = n } }, text = { ("x"):rep(2000) } }
    end
    sharedata.new("optional", version(1))
    local root = sharedata.query "optional"
    local row, text = root.row, root.text
    for n = 1, 3 do
        for i = 1, 3000 do
            assert(row.missing == nil and row[3] == nil and text.missing == nil)
            assert(row[2][1] == n and row.part.n == n and #row == 2 and #text[1] == 2000)
            if i % 100 == 0 then
                collectgarbage "step"
            end
        end
        test.eq(row, version(n).row)
        test.raises("cannot set field name", function() row.name = 1 end)
        sharedata.update("optional", version(n + 1))
        skynet.yield()
    end
    sharedata.update("optional", { row = { missing = true } })
    skynet.yield()
    test.eq({ row.missing, #row, row.name }, { true, 0 })
    test.raises("no longer exists", function() return text.missing end)
end)

test.case("walks may nest, restart anywhere, and go on across an update", function()
    local function version(value)
        local rows = {}
        for i = 1, 20 do
            rows["row" .. i] = { a = value, b = value, c = value }
        end
        return rows
    end
    sharedata.new("rows", version(1))
    sharedata.new("other", { only = 1 })
    local rows, sum = sharedata.query "rows", 0
    for _, row in pairs(rows) do
        for _ in pairs(rows) do
            for _, value in pairs(row) do
                sum = sum + value
            end
        end
    end
    test.eq(sum, 20 * 20 * 3)
    local step = pairs(rows)
    test.eq({ step(rows, "row7") == next(rows, "row7"), step(rows) == next(rows) }, { true, true })
    test.eq({ { step(sharedata.query "other", nil) }, { step({ 5 }, nil) } }, { { "only", 1 }, { 1, 5 } })
    local first = step(rows, nil)
    sharedata.update("rows", version(2))
    test.eq(select(2, step(rows, first)).a, 2)
end)

test.case("a list written with explicit keys has its length", function()
    sharedata.new("list", "return { [3] = 'c', [2] = 'b', [1] = 'a', [5] = 'e' }")
    local list = sharedata.query "list"
    test.eq(table.concat(list, ",", 1, 3), "a,b,c")
    test.eq({ table.unpack(list) }, { "a", "b", "c" })
end)

test.case("in a message it becomes the receiver's own table", function()
    sharedata.new("mixed", MIXED)
    local editor = test.server { edit = function(value) value.part[2] = 40 return value end }
    local edited = skynet.call(editor, "lua", "edit", { part = sharedata.query("mixed")[3] })
    test.eq(edited, { part = { 30, 40 } })
end)

test.case("cjson encodes the contents", function()
    local found, cjson = pcall(require, "cjson")
    if not found then
        test.skip "lua-cjson is not installed for this Lua"
    end
    local value = { rows = { { id = 1.5 }, { id = 2.5, tags = { "a", "b" } } }, on = false }
    sharedata.new("json", value)
    heat(sharedata.query "json", "rows")
    test.eq(cjson.decode(cjson.encode { sharedata.query "json" }), { value })
end)

test.case("source text and files give their result or their globals", function()
    sharedata.new("globals", "local width = ... ; area = math.abs(width * 2)", -4)
    test.eq(sharedata.deepcopy "globals", { area = 8 })
    local path = test.write("prices.lua", "\xEF\xBB\xBF-- prices\r\nreturn { bread = { 1 } }\r\n")
    sharedata.new("file", "@" .. path)
    test.write("prices.lua", "return { bread = { 2, false } }")
    sharedata.update("file", "@" .. path)
    test.eq(sharedata.deepcopy("file", "bread"), { 2, false })
    test.eq(sharedata.deepcopy("file", "bread", 2), false)
    test.eq(sharedata.deepcopy("file", "cake", 1), nil)
    test.raises("exists already", sharedata.new, "file", {})
    test.raises("no sharedata named 'other'", sharedata.query, "other")
end)

test.case("a failed update says where, and keeps the old version", function()
    sharedata.new("rules", { speed = 1 })
    local rules = sharedata.query "rules"
    local function update_from(text)
        sharedata.update("rules", "@" .. test.write("rules.lua", text))
    end
    test.raises("rules.lua:2:", update_from, "speed = 2\nspeed = = 3")
    test.raises("rules.lua:3: no good", update_from, "speed = 2\n\nerror 'no good'")
    test.raises("field on_hit is a function", update_from, "speed = 2; on_hit = print")
    test.raises("used as a key", sharedata.update, "rules", { [{}] = 1 })
    test.raises("cannot open absent.lua", sharedata.update, "rules", "@absent.lua")
    skynet.yield()
    test.eq({ rules.speed, sharedata.deepcopy "rules" }, { 1, { speed = 1 } })
end)

test.case("held tables follow an update by their path", function()
    sharedata.new("game", { boss = { health = 1, cape = true }, list = {}, gone = { 1 } })
    local game = sharedata.query "game"
    local boss, list, gone = game.boss, game.list, game.gone
    heat(boss, "health")
    heat(gone, 1)
    sharedata.update("game", { { "first" }, boss = { health = 2 }, list = { 1, 2 }, gone = 5 })
    test.eq({ boss.health, boss.cape, #list, game.gone }, { 2, nil, 2, 5 })
    test.ok(game.boss == boss and sharedata.query "game" == game)
    test.raises("an update has removed it", function() return gone[1] end)
    test.raises("an update has removed", skynet.packstring, gone)
end)

test.case("a deleted name is free, and held tables keep their contents", function()
    sharedata.new("temp", { inner = { "old" } })
    local held = sharedata.query "temp"
    sharedata.delete "temp"
    test.raises(sharedata.query, "temp")
    test.raises("no sharedata named", sharedata.delete, "temp")
    sharedata.new("temp", { inner = { "new" } })
    collectgarbage()
    test.eq({ held.inner[1], sharedata.query("temp").inner[1] }, { "old", "new" })
end)

test.case("corelib's boxes follow the objects that a program gives them", function()
    local corelib = require "skynet.sharedata.corelib"
    local first, second = corelib.host.new { inner = { 1 } }, corelib.host.new { inner = { 2 } }
    test.eq({ corelib.host.incref(first), corelib.host.decref(first) }, { 1, 0 })
    local box = corelib.box(first)
    local inner = box.inner
    corelib.host.delete(first)
    test.eq(inner[1], 1)
    corelib.update(box, second)
    test.eq({ inner[1], corelib.copy(second, "inner") }, { 2, { 2 } })
    test.raises("no shared object", corelib.box, first)
end)

test.case("a finalizer can read while its service ends", function()
    sharedata.new("early", { 1 })
    sharedata.new("late", { 2 })
    test.spawn(function()
        local early = sharedata.query "early"
        package.loaded.farewell = setmetatable({}, {
            __gc = function() skynet.error("sum", early[1] + sharedata.query("late")[1]) end,
        })
        skynet.fork(skynet.exit)
    end)
    test.logged "sum 3"
    sharedata.update("late", { 3 })
end)

test.case("idle readers hold no old version", function()
    local function version(number)
        return { number = { number }, rows = tables.items(10) }
    end
    sharedata.new("big", version(0))
    local one_version, readers = sharedata.memory(), {}
    for i = 1, 5 do
        local held
        readers[i] = test.server {
            read = function()
                held = held or sharedata.query("big").number
                return held[1]
            end,
        }
        skynet.call(readers[i], "lua", "read")
    end
    local held = sharedata.query("big").rows[7]
    local before = tables.heap_bytes()
    for number = 1, 1000 do
        sharedata.update("big", version(number))
    end
    test.eventually(function() return sharedata.memory() < one_version + 16 end)
    collectgarbage()
    test.ok(tables.heap_bytes() < before + 20000 and held.price == 7)
    for _, reader in ipairs(readers) do
        test.eq(skynet.call(reader, "lua", "read"), 1000)
    end
end)

test.case("one collection after a full walk gives the memory back", function()
    sharedata.new("config", { items = tables.items(20000) })
    local items = sharedata.query("config").items
    local before = tables.heap_bytes()
    for _, walks in ipairs { 1, 6 } do
        test.eq(walk(items, walks), walks * 20000 * 20001 // 2)
        test.ok(tables.heap_bytes() < before + 64 * 1024)
    end
end)

test.case("one walk keeps nothing, and the rows kept for a scan follow an update", function()
    sharedata.new("items", tables.items(5000))
    local items, before = sharedata.query "items", tables.heap_bytes()
    collectgarbage "generational"
    walk(items, 1)
    test.ok(collectgarbage "count" * 1024 < before + 500000)
    walk(items, 10)
    local row = items[9]
    sharedata.update("items", { [9] = { price = 0, stats = { attack = 1 } } })
    test.eq({ row.price, row.stats.attack, items[9] == row, items[10] }, { 0, 1, true })
end)

test.case("a reader that touches 100 rows of a large table pays under 50 KB", function()
    local rows, readers = tables.size(20000, 200000), tables.size(5, 1000)
    sharedata.new("items", tables.items(rows, 200))
    local added = 0
    for seed = 1, readers do
        local held = {}
        added = added + skynet.call(test.server {
            touch = function()
                local before = tables.heap_bytes()
                for i = 1, 100 do
                    held[i] = sharedata.query("items")[(seed + i * 7919) % rows + 1]
                    test.ok(held[i].stats.attack == held[i].price % 97 and held[i].name)
                end
                return tables.heap_bytes() - before
            end,
        }, "lua", "touch")
    end
    test.note(("%d readers of %d bytes added %d"):format(readers, sharedata.memory(), added // 1))
    test.ok(added < readers * 50000)
end)

test.case("readers that come and go see whole versions, never an older one", {
    config = { thread = 4 },
}, function()
    local function version(number)
        return { left = { number }, right = { deep = { number } } }
    end
    sharedata.new("pair", version(0))
    local written, writing = 0, true
    local writer = test.async(function()
        while writing do
            sharedata.update("pair", version(written + 1))
            written = written + 1
            skynet.yield()
        end
    end)
    local function read(least)
        local pair = sharedata.query "pair"
        local left = pair.left
        for _ = 1, 20 do
            local seen = left[1]
            test.ok(seen >= least)
            for _ = 1, 50 do
                test.ok(pair.right.deep[1] == seen and left[1] == seen)
            end
            test.eq(sharedata.deepcopy "pair", version(seen))
            least = seen
            skynet.yield()
        end
        skynet.fork(skynet.exit)
    end
    local lanes = {}
    for lane = 1, 4 do
        lanes[lane] = test.async(function()
            for _ = 1, tables.size(10, 500) do
                skynet.call(test.server { read = read }, "lua", "read", written)
            end
        end)
    end
    for _, lane in ipairs(lanes) do
        lane:join()
    end
    writing = false
    writer:join()
    sharedata.delete "pair"
    test.eventually(function() return sharedata.memory() == 0 end)
end)
