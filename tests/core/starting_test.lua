local skynet = require "skynet"
require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

local function phased_main()
    local order, record = kit.journal()
    skynet.init(function()
        skynet.sleep(1)
        record "first init"
    end)
    skynet.start(function()
        record "start"
        skynet.sleep(2)
        skynet.dispatch("lua", function() skynet.retpack(order) end)
        record "started"
    end)
    skynet.init(function() record "second init" end)
    record "chunk"
end

kit.case("newservice returns after chunk then inits then start", function()
    test.eq(skynet.call(kit.launch(phased_main), "lua"), { "chunk", "first init", "second init", "start", "started" })
end)

local function arguments_main(...)
    local arguments = table.pack(...)
    kit.serve { get = function() return arguments end }
end

kit.case("newservice arguments become words", function()
    local function seen(...) return skynet.call(kit.launch(arguments_main, ...), "lua", "get") end
    test.eq(seen(), { n = 0 })
    test.eq(seen(12, 1.5, "two words", "", "last"), { "12", "1.5", "two", "words", "last", n = 5 })
end)

local function bad_chunk_main() error "in the chunk" end

local function blocking_chunk_main()
    skynet.sleep(1)
    skynet.start(function() end)
end

local function bad_start_main()
    skynet.start(function()
        test.write("doomed", tostring(skynet.self()))
        skynet.sleep(1)
        error "in start"
    end)
end

kit.case("newservice raises when loading or starting fails", function()
    test.raises(skynet.newservice, "no_such_service")
    test.raises(kit.launch, bad_chunk_main)
    test.raises(kit.launch, blocking_chunk_main)
    test.raises(kit.launch, bad_start_main)
    local doomed = tonumber(test.read "doomed")
    test.eventually(function() return not kit.alive(doomed) end, "the failed service is gone")
    test.ok(kit.alive(kit.probe()))
end)

local function one_shot_main() skynet.start(skynet.exit) end

kit.case("newservice returns nil when start exits", function()
    test.eq({ pcall(kit.launch, one_shot_main) }, { true })
end)

local function gated_main(probe)
    skynet.start(function()
        skynet.dispatch("lua", function() skynet.retpack "already serving" end)
        skynet.call(tonumber(probe), "lua", "hold", "start")
    end)
end

kit.case("launch does not wait and a starting service already serves", function()
    local probe = kit.probe()
    test.service("gated", gated_main)
    local address = skynet.launch("snlua", "gated", probe)
    skynet.call(probe, "lua", "holding", "start")
    test.eq(skynet.call(address, "lua"), "already serving")
    test.eq(skynet.launch "no_such_module", nil)
end)

kit.case("uniqueservice launches once with the first arguments", function()
    local first = test.async(skynet.uniqueservice, "slow_starter", "first")
    local second = test.async(skynet.uniqueservice, "slow_starter", "second")
    local address = first:join()
    test.eq(second:join(), address)
    test.eq(skynet.uniqueservice "slow_starter", address)
    test.eq(skynet.call(address, "lua"), "first")
    test.ok(skynet.newservice "slow_starter" ~= address, "newservice is unaffected")
end)

kit.case("queryservice waits for uniqueservice and launches nothing", function()
    local query = test.async(skynet.queryservice, "slow_starter")
    skynet.newservice("slow_starter", "ordinary")
    kit.settle()
    test.eq(query.done, false)
    local address = skynet.uniqueservice("slow_starter", "unique")
    test.eq(query:join(), address)
    test.eq(skynet.call(address, "lua"), "unique")
end)

kit.case("service new runs a function once per name with typed arguments", function()
    local service = require "skynet.service"
    local function main(...)
        local skynet = require "skynet" -- luacheck: ignore (it can have no upvalue)
        local arguments = { ... }
        skynet.start(function()
            skynet.dispatch("lua", function() skynet.retpack(arguments) end)
        end)
    end
    local address = service.new("inline", main, 7, "two words", { true })
    test.eq(skynet.call(address, "lua"), { 7, "two words", { true } })
    test.eq(service.new("inline", main, "ignored"), address)
    test.eq(service.query "inline", address)
    test.eq(("x"):gsub("x", function() return service.query "inline" end), tostring(address))
    test.eq(service.close "inline", true)
    local again = service.new("inline", main)
    test.ok(again ~= address)
    test.eq(service.query "inline", again)
    test.raises(service.new, "captures", function() return print(address) end)
end)

local foldered = { config = { luaservice = test.here .. "/service/?/main.lua;" .. test.here .. "/service/?.lua" } }

kit.case("SERVICE_PATH is the folder, and a foldered service requires from it", function()
    local node = test.node(foldered)
    test.eq(
        { node:run(function() return skynet.call(skynet.newservice("foldered", "argument"), "lua") end) },
        { "foldered", test.here .. "/service/foldered/", "from the neighbour" }
    )
    test.raises(require, "neighbour")
end)
