local skynet = require "skynet"
require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

local function register_csv(dispatch)
    skynet.register_protocol {
        name = "csv",
        id = 200,
        pack = function(...) return table.concat({ ... }, ",") end,
        unpack = function(message, size) return skynet.tostring(message, size):match "(.*),(.*)" end,
        dispatch = dispatch,
    }
end

local function csv_swapper_main()
    register_csv(function(_, _, a, b) skynet.ret(b .. "," .. a) end)
    skynet.start(function() end)
end

kit.case("custom protocol packs requests and unpacks replies", function()
    register_csv()
    local swapper = kit.launch(csv_swapper_main)
    test.eq({ skynet.call(swapper, "csv", "left", 2) }, { "2", "left" })
    test.eq({ skynet.call(swapper, 200, "by", "id") }, { "id", "by" })
    test.raises(skynet.register_protocol, { name = "csv", id = 201 })
    test.raises(skynet.register_protocol, { name = "other", id = skynet.PTYPE_LUA })
    test.raises(skynet.send, swapper, "unregistered", "x")
end)

kit.case("text protocol is free to register and carries raw bytes", function()
    skynet.register_protocol {
        name = "text",
        id = skynet.PTYPE_TEXT,
        pack = function(text) return text end,
        unpack = skynet.tostring,
    }
    skynet.dispatch("text", function(_, _, text) skynet.ret(text:reverse()) end)
    test.eq(skynet.call(skynet.self(), "text", "a\0b\255"), "\255b\0a")
    test.eq(skynet.call(skynet.self(), "text", ""), "")
    test.eq(
        { skynet.PTYPE_TEXT, skynet.PTYPE_RESPONSE, skynet.PTYPE_CLIENT, skynet.PTYPE_ERROR, skynet.PTYPE_LUA },
        { 0, 1, 3, 7, 10 }
    )
end)

local function deaf_main() skynet.start(function() end) end

kit.case("call fails when the receiver cannot dispatch the protocol", function()
    register_csv()
    local deaf = kit.launch(deaf_main)
    test.raises(skynet.call, deaf, "lua", "no dispatch function")
    test.raises(skynet.call, deaf, "csv", "no", "protocol")
    skynet.send(deaf, "csv", "no", "protocol")
    test.ok(kit.alive(deaf))
end)

-- Keeps each message beyond its dispatch, then hands the same memory on.
local function delay_line_main(target)
    skynet.register_protocol {
        name = "opaque",
        id = 77,
        unpack = function(message, size) return message, size end,
        dispatch = function(session, source, message, size)
            skynet.ignoreret()
            skynet.sleep(2)
            skynet.redirect(tonumber(target), source, "lua", session, message, size)
        end,
    }
    skynet.forward_type({ [skynet.PTYPE_LUA] = 77 }, function() end)
end

kit.case("forward type remaps messages and leaves them unfreed", function()
    local line, jobs = kit.launch(delay_line_main, kit.probe()), {}
    for i = 1, 20 do jobs[i] = test.async(skynet.call, line, "lua", "echo", i, test.bytes(i * 50)) end
    for i, job in ipairs(jobs) do test.eq({ job:join() }, { i, test.bytes(i * 50) }) end
end)
