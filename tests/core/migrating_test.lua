-- What programs that were written for skynet do, beyond its documented interface.
local skynet = require "skynet"
local test = require "skynet.test"

--- A loader that finds the service with `find`, and gives it a global and a debug command.
local function write_loader(find)
    return test.write("loader.lua", [[
        local words = {}
        for word in (...):gmatch "%S+" do words[#words + 1] = word end
        SERVICE_NAME = words[1]
        local chunk
        for pattern in LUA_SERVICE:gmatch "[^;]+" do
            local file = pattern:gsub("%?", SERVICE_NAME)
            chunk = chunk or ]] .. find .. [[

        end
        assert(chunk, "not found")
        LABEL = "<" .. SERVICE_NAME .. ">"
        require("skynet.debug").reg_debugcmd("label", function() require("skynet").retpack(LABEL) end)
        chunk(table.unpack(words, 2))
    ]])
end

test.case("the user's loader prepares built-in services too", function()
    local node = test.node { config = { lualoader = write_loader "loadfile(file)" } }
    node:run(function()
        local cell = require("skynet.service").new("cell", function()
            local own = require "skynet"
            own.dispatch("lua", function() own.retpack(rawget(_G, "LABEL")) end)
        end)
        test.eq(skynet.call(cell, "lua"), "<service_cell>")
        for address, line in pairs(skynet.call(".launcher", "lua", "LIST")) do
            if line ~= "snlua bootstrap" then
                test.eq(skynet.call(address, "debug", "label"), "<" .. line:match " (%S+)" .. ">")
            end
        end
    end)
end)

test.case("built-in services do without a loader that cannot read them", function()
    local node = test.node { config = { lualoader = write_loader "io.open(file) and loadfile(file)" } }
    test.eq(node:run(function() return skynet.call(".service", "debug", "SUPPORT", "lua") end), true)
end)

test.case("a loader may not run something else for a built-in service", function()
    local loader = write_loader "load '' or loadfile(file)"
    local node = test.node { config = { start = "main", lualoader = loader } }
    node:logged "bootstrap is built in, but %S+loader.lua ran another"
    test.eq(node:wait(), 1)
end)

test.case("a preload that knows skynet's services by name meets no others of ours", function()
    local preload = test.write("preload.lua", [[
        local known = { bootstrap = 1, launcher = 1, service_mgr = 1, ["test/agent"] = 1 }
        assert(known[...], ...)
    ]])
    test.node({ config = { preload = preload } }):run(function()
        for _, line in pairs(skynet.call(".launcher", "lua", "LIST")) do
            test.ok(not line:find "inspector", line)
        end
    end)
end)

test.case("services whose work the runtime does say what to use", function()
    test.raises("no cslave; .*must launch 'snlua bootstrap'", skynet.newservice, "cslave")
end)

test.case("a bootstrap of the program's own hands over to ours", function()
    local early = test.write("first/early.lua", [[
        local skynet = require "skynet.manager"
        skynet.start(function()
            skynet.setenv("prepared", "yes")
            skynet.launch("snlua", "bootstrap")
        end)
    ]])
    test.write("first/game.lua", [[
        local skynet = require "skynet"
        skynet.start(function() skynet.error("prepared:", skynet.getenv "prepared") end)
    ]])
    local path = early:gsub("early.lua$", "?.lua")
    local node = test.node { config = { bootstrap = "snlua early", start = "game", luaservice = path } }
    node:logged "prepared: yes"
end)

test.case("skynet's modules are ours however they are spelt", function()
    test.write("tree/lualib/skynet/queue.lua", "error 'not this one'")
    test.write("tree/lualib/skynet/extra.lua", "return 'from the tree'")
    test.write("late/group.lua", "return 'the program has its own'")
    test.raises("not found", require, "manager")
    package.path = "tree/lualib/?.lua;tree/lualib/skynet/?.lua;tree/lualib/http/?.lua;late/?.lua"
    test.ok(require "skynet/queue" == require "skynet.queue")
    test.ok(require "queue" == require "skynet.queue")
    test.ok(require "manager" == skynet)
    test.ok(require "websocket" == require "http.websocket")
    test.eq(require "skynet/extra", "from the tree")
    test.eq(require "group", "the program has its own")
end)

test.case("require returns a module's file in the main chunk, and not in a coroutine", function()
    test.write("early.lua", "return {}")
    test.write("late.lua", "return {}")
    test.service("counter", function()
        local own = require "skynet"
        package.path = "./?.lua"
        local early = select("#", require "early")
        own.start(function()
            own.dispatch("lua", function()
                own.retpack(early, select("#", require "late"), select("#", require "skynet.stm"))
            end)
        end)
    end)
    test.eq({ skynet.call(skynet.newservice "counter", "lua") }, { 2, 1, 1 })
end)

test.case("the program's debug_console is used, and that of skynet's tree is not", function()
    local source = [[
        local skynet = require "skynet"
        skynet.start(function() skynet.error "the program's console" end)
    ]]
    local own = test.write("own/debug_console.lua", source):gsub("debug_console", "?")
    local tree = test.write("tree/debug_console.lua", source):gsub("debug_console", "?")
    test.write("tree/cdummy.lua", "")
    local function start_on(path)
        return test.node { config = { start = "debug_console 0", luaservice = path } }
    end
    start_on(own .. ";" .. tree):logged "the program's console"
    start_on(tree .. ";" .. own):logged "Start debug console"
end)

test.case("a C module that fails to open is named, with the likely cause", function()
    table.insert(package.searchers, 1, function() return error, "luaclib/stale.so" end)
    local _, failure = pcall(require, "stale")
    table.remove(package.searchers, 1)
    test.match(failure, "'stale' from file 'luaclib/stale.so': .*must be built against")
end)

for _, name in ipairs { "ret", "pack" } do
    test.case("retpack goes through the program's skynet." .. name, function()
        local service = test.spawn(function()
            local original = skynet[name]
            skynet[name] = name == "pack" and function(...) return original("seen", ...) end
                or function(...)
                    local text = skynet.tostring(...)
                    skynet.trash(...)
                    skynet.yield()
                    return original(skynet.pack("seen", skynet.unpack(text)))
                end
            skynet.dispatch("lua", function(_, _, later, ...)
                if later then
                    skynet.response()(true, ...)
                else
                    skynet.retpack(...)
                end
            end)
        end)
        for i = 1, 3 do
            test.eq({ skynet.call(service, "lua", false, i, "b") }, { "seen", i, "b" })
        end
        test.eq({ skynet.call(service, "lua", true, 4) }, name == "pack" and { "seen", 4 } or { 4 })
    end)
end

test.case("skynet.time follows the program's skynet.now", function()
    local real = skynet.now
    rawset(skynet, "now", function() return 8640050 end)
    local moved = skynet.time()
    rawset(skynet, "now", real)
    test.eq(moved, skynet.starttime() + 86400.5)
    test.ok(skynet.time() < moved)
end)

test.case("replacing dispatch_message gets a warning", function()
    test.service("hooked", function()
        local own = require "skynet"
        own.dispatch_message = function() end
        own.start(function() end)
    end)
    skynet.newservice "hooked"
    test.logged "dispatch_message has been replaced.*use skynet.filter"
end)

test.case("an unknown statistic is 0, and the first unknown handler has one before it", function()
    test.eq(skynet.stat "unheard of", 0)
    test.raises("session 6 from 7", skynet.dispatch_unknown_request(print), 6, 7)
    test.raises("session 6 from 7", skynet.dispatch_unknown_response(print), 6, 7)
    test.eq(skynet.dispatch_unknown_response(error), print)
end)

test.case("skynet.core runs commands", function()
    local core = require "skynet.core"
    test.eq(core.command("GETENV", "harbor"), "0")
    test.eq(core.intcommand "STARTTIME", skynet.starttime())
    test.eq(core.addresscommand "REG", skynet.self())
    test.eq(core.addresscommand("QUERY", ".nobody"), nil)
    test.eq(core.unpack(core.packstring "same"), "same")
    test.raises("use skynet.forward_type", core.callback, print, true)
    test.raises("from 0 to 255", core.send, skynet.self(), 256, 0, "")
end)

test.case("a callback takes its own messages, and passes on the rest", function()
    test.service("collector", function()
        local own, core = require "skynet", require "skynet.core"
        local NOTE, DOUBLE = 77, 78
        local notes = {}
        core.callback(function(type, payload, size, session, source)
            if type == NOTE then
                notes[#notes + 1] = own.tostring(payload, size)
                assert(notes[#notes] ~= "bad", "a bad note")
            elseif type == DOUBLE then
                local other, other_size = own.pack(2 * own.unpack(payload, size))
                own.dispatch_message(own.PTYPE_LUA, other, other_size, session, source)
                own.trash(other, other_size)
            else
                own.dispatch_message(type, payload, size, session, source)
            end
        end)
        own.timeout(0, function()
            own.init_service(function()
                own.sleep(2)
                own.dispatch("lua", function(_, _, value)
                    own.retpack(notes, value)
                end)
            end)
        end)
    end)
    local core, collector = require "skynet.core", skynet.newservice "collector"
    for _, note in ipairs { "a", "bad", "c" } do
        test.eq(core.send(collector, 77, 0, note), 0)
    end
    test.eq(skynet.call(collector, "lua"), { "a", "bad", "c" })
    test.logged "a bad note"
    skynet.register_protocol { name = "double", id = 78, pack = skynet.pack, unpack = skynet.unpack }
    test.eq(select(2, skynet.call(collector, "double", 21)), 42)
end)

test.case("a service may be nothing but a callback", function()
    test.service("bare", function()
        local own, core = require "skynet", require "skynet.core"
        core.callback(function(_, payload, size, session, source)
            core.send(source, own.PTYPE_RESPONSE, session, own.pack(own.unpack(payload, size) + 1))
        end)
    end)
    test.eq(skynet.call(skynet.newservice "bare", "lua", 1), 2)
end)

test.case("a datasheet follows updates, apart from sharedata of its name", function()
    local builder, datasheet = require "skynet.datasheet.builder", require "skynet.datasheet"
    require("skynet.sharedata").new("items", { other = true })
    builder.new("items", { sword = { cost = 3 }, shield = 1 })
    local items = datasheet.query "items"
    local sword = items.sword
    builder.update("items", builder.compile { sword = { cost = 5 } })
    test.eq({ sword.cost, items.shield, items.other }, { 5 })
    test.raises("compile it again", builder.update, "items", "\1\0\0\0")
end)

test.case("a lone node's config for skynet keeps its own keys of our names", function()
    local own = { secret = "pepper", directory = "./data", datacenter = "east", logger_level = "2" }
    local config = { lualoader = "skynet/lualib/loader.lua" }
    for key, value in pairs(own) do
        config[key] = value
    end
    local node = test.node { config = config }
    for key, value in pairs(own) do
        test.eq(node:run(skynet.getenv, key), value)
        node:logged(key .. " is left to the program")
    end
    test.ok(not node:output():find "pepper")

    local inspect = require "skynet.toolkit.inspect"
    for _, rest in ipairs { "", 'lualoader = "l" cluster = "c"', 'lualoader = "l" harbor = 1' } do
        test.eq(inspect.config(test.write("a.conf", 'secret = "pepper" ' .. rest)).good, false, rest)
    end
end)
