local skynet = require "skynet"
local test = require "skynet.test"

local function round_trip(...)
    return skynet.unpack(skynet.packstring(...))
end

local function nested(depth)
    local value = {}
    for _ = 2, depth do
        value = { value }
    end
    return value
end

test.case("numbers keep their type and every bit", function()
    for shift = 0, 63 do
        local edges = { (1 << shift) - 1, 1 << shift, -(1 << shift), -(1 << shift) - 1 }
        test.eq(round_trip(edges), edges)
    end
    for _, float in ipairs { 0.0, -0.0, 1.0, 0.1, 2.0 ^ 63, 5e-324, -math.huge, 0 / 0 } do
        test.eq(math.type(round_trip(float)), "float")
        test.eq(string.pack("n", round_trip(float)), string.pack("n", float))
    end
end)

test.case("strings of any size, nils and many arguments arrive as sent", function()
    local echo = test.server { echo = function(...) return ... end }
    for _, size in ipairs { 0, 31, 32, 255, 256, 2030, 2040, 2048, 65535, 65536, 1 << 21 } do
        local text = test.bytes(size)
        test.eq(table.pack(skynet.call(echo, "lua", "echo", nil, text, nil)), { nil, text, n = 3 })
    end
    test.eq(select("#", round_trip()), 0)
    test.eq(select("#", round_trip(table.unpack({}, 1, 5000))), 5000)
end)

test.case("small messages of every length arrive as sent", function()
    local echo = test.server { e = function(...) return ... end }
    for size = 0, 70 do
        local sent = { test.bytes(size), -size, 0.5, false }
        test.eq({ skynet.call(echo, "lua", "e", sent[1]) }, { sent[1] })
        test.eq({ skynet.call(echo, "lua", "e", table.unpack(sent)) }, sent)
    end
end)

test.case("the keys of records are told apart, wherever they differ", function()
    local rows = {}
    for size = 0, 18 do
        for place = 0, size do
            local key = (("\0"):rep(place) .. "x" .. ("\0"):rep(size)):sub(1, size)
            rows[#rows + 1] = { [key] = #rows, id = { [key] = true } }
        end
    end
    test.eq({ round_trip(rows, 1, { rows, rows }) }, { rows, 1, { rows, rows } })
end)

test.case("holes keep a table's length, and any value can be a key", function()
    -- Which border counts as the length differs between versions of Lua.
    for _, holed in ipairs { { 1, nil, 3 }, table.pack(nil, nil, 3) } do
        test.eq(#round_trip(holed), #holed)
    end
    local value = { 1, nil, 3, [0] = 0, [1 << 40] = "far", [2.5] = 1, [false] = true, [""] = {} }
    test.eq(round_trip(value), value)
    test.eq({ next(round_trip { [{ 1 }] = 2 }) }, { { 1 }, 2 })
    local sparse = {}
    for shift = 0, 40 do
        sparse[1 << shift] = shift
    end
    test.eq(round_trip(sparse), sparse)
    test.ok(#skynet.packstring(sparse) < 500)
end)

test.case("__pairs is followed, and may itself pack or raise", function()
    local function view(iterate)
        return setmetatable({ hidden = true }, { __pairs = iterate, __index = error })
    end
    local packing = view(function()
        local inner = view(function() return next, { 1 } end)
        return next, { round_trip(("x"):rep(5000)), named = inner }
    end)
    test.eq(round_trip { packing }, { { ("x"):rep(5000), named = { 1 } } })
    test.raises("broken", skynet.packstring, ("x"):rep(5000), view(function() error "broken" end))
    test.eq(getmetatable(round_trip(view(nil))), nil)
end)

test.case("an error names the value that cannot be packed", function()
    local function refusal(...)
        return test.raises(skynet.packstring, ...):match "cannot pack: (.*)"
    end
    test.eq(refusal(1, { a = { cb = print } }), "argument 2, field a.cb is a function")
    test.eq(refusal(io.stdout), "argument 1 is a userdata")
    test.eq(refusal { { ["a\nb"] = print } }, 'argument 1, field [1]["a?b"] is a function')
    test.eq(refusal((coroutine.running())), "argument 1 is a thread")
    test.eq(refusal { [print] = 1 }, "argument 1, field [a function] is a function")
    local owner = { pet = {} }
    owner.pet.owner = owner
    test.contains(refusal(owner), "argument 1, field pet.owner closes a cycle")
    local twice = {}
    test.eq(round_trip { twice, twice }, { {}, {} })
end)

test.case("tables nest 200 levels and no more", function()
    local value, depth = round_trip(nested(200)), 0
    while value do
        value, depth = value[1], depth + 1
    end
    test.eq(depth, 200)
    test.raises("too deep", skynet.packstring, nested(201))
end)

test.case("deep maps unpack after deep lists, which take less of the stack", function()
    local maps = {}
    for _ = 2, 199 do
        maps = { key = maps }
    end
    local bytes = skynet.packstring { nested(199), maps }
    for _ = 1, 200 do
        test.eq(skynet.packstring(coroutine.wrap(skynet.unpack)(bytes)), bytes)
    end
    collectgarbage()
end)

test.case("max_message is exact, and stops a value that doubles at each level", {
    config = { max_message = 1 << 20 },
}, function()
    local sink = test.server { take = function() return true end }
    local fitting = ("x"):rep((1 << 20) - #skynet.packstring "take" - 5)
    test.ok(skynet.call(sink, "lua", "take", fitting))
    test.raises("max_message", skynet.call, sink, "lua", "take", fitting .. "x")
    local doubling = {}
    for _ = 1, 100 do
        doubling = { doubling, doubling }
    end
    test.raises("max_message", skynet.call, sink, "lua", "take", doubling)
end)

test.case("a pointer travels within its node and never beyond", function()
    local a, b = test.mesh(2)
    local far = b:run(function()
        return test.server { unpack = function(bytes) return type(skynet.unpack(bytes)) end }
    end)
    a:run(function()
        local pointer, size = skynet.pack "boxed"
        test.ok(round_trip { [pointer] = pointer }[pointer] == pointer)
        test.raises("cannot leave its node", skynet.call, far, "lua", "unpack", pointer)
        local hidden = skynet.packstring(pointer)
        test.raises("another process", skynet.call, far, "lua", "unpack", hidden)
        skynet.trash(pointer, size)
    end)
end)
