local skynet = require "skynet"
local sharedata = require "skynet.sharedata"
local test = require "skynet.test"
local tables = require "tables"

local function echo_server()
    return test.server {
        echo = function(...) return ... end,
        edit = function(value) value.edited = true return value end,
    }
end

test.case("a frozen table goes by reference, so past max_message", {
    config = { max_message = 1 << 16 },
}, function()
    local frozen, echo = sharedata.freeze(tables.items(5000)), echo_server()
    local memory = sharedata.memory()
    local whole, wrapped = skynet.call(echo, "lua", "echo", frozen, { row = frozen[17] })
    test.ok(whole == frozen and wrapped.row == frozen[17] and sharedata.freeze(frozen) == frozen)
    test.raises("read%-only", skynet.call, echo, "lua", "edit", frozen)
    test.eq(sharedata.memory(), memory)
    test.eq(skynet.unpack(skynet.packstring(frozen[2])), tables.items(2)[2])
end)

test.case("a frozen string has the methods of a string", function()
    local text = test.bytes(100)
    local frozen = skynet.call(echo_server(), "lua", "echo", sharedata.freeze(text))
    test.eq({ #frozen, frozen:len(), tostring(frozen) }, { 100, 100, text })
    test.eq({ "<" .. frozen, frozen:byte(3) }, { "<" .. text, text:byte(3) })
    test.eq(sharedata.copy(frozen), text)
    local edges = { math.mininteger, -101, -100, -1, 0, 1, 50, 100, 101, math.maxinteger }
    for _, first in ipairs(edges) do
        for _, last in ipairs(edges) do
            test.eq(frozen:sub(first, last), text:sub(first, last))
        end
    end
    test.raises("table or string", sharedata.freeze, 1)
end)

test.case("it is freed with its last holder, even one that never read it", function()
    local keeper = test.server { exit = function() skynet.exit() end }
    skynet.send(keeper, "lua", "exit", sharedata.freeze { 1 })
    skynet.send(keeper, "lua", "exit", sharedata.freeze "unread")
    test.raises(skynet.packstring, sharedata.freeze { 2 }, print)
    test.raises(skynet.call, keeper, "lua", "exit", sharedata.freeze { 3 }, print)
    test.eventually(function()
        collectgarbage()
        return sharedata.memory() == 0
    end)
end)

test.case("large values do not pile up in a receiver that allocates little", function()
    local latest
    local receiver = test.server { take = function(value) latest = value return #latest end }
    local text = ("x"):rep(1 << 21)
    for _ = 1, 50 do
        test.eq(skynet.call(receiver, "lua", "take", sharedata.freeze(text)), #text)
        test.ok(sharedata.memory() < 8 * #text)
    end
end)

test.case("to another node it goes by value", function()
    local a, b = test.mesh(2)
    local far = b:run(echo_server)
    local source = a:run(function()
        local frozen = sharedata.freeze { text = "a" }
        test.eq(skynet.call(far, "lua", "edit", frozen), { text = "a", edited = true })
        test.eq(skynet.call(far, "lua", "echo", sharedata.freeze "text"), "text")
        return test.server { get = function() return sharedata.freeze { { 1 } }[1] end }
    end)
    b:run(function() test.eq(skynet.call(source, "lua", "get"), { 1 }) end)
end)
