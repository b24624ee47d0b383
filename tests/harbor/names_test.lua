local harbor = require "skynet.harbor"
local mesh = require "tests.harbor.lib.mesh"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local serve, who = mesh.serve, mesh.who

test.case("a lone node has global names, writes nothing and needs no secret", function()
    local home = test.folder()
    local node = test.node {
        config = { secret = test.UNSET },
        env = { HOME = home, XDG_CONFIG_HOME = home },
    }
    node:run(function()
        local handle = serve "BANK"
        test.eq(who "BANK", handle)
        test.eq(harbor.queryname "BANK", handle)
        test.eq(harbor.queryname ".absent", nil)
        mesh.set("a", 1)
    end)
    test.eq(test.read(node.folder .. "/.skyharbor/0/directory.db"), nil)
    test.eq((test.execute { "ls", "-A", home }), "")
end)

test.case("a lone node's handles begin somewhere else in each life", function()
    local node, seen, count = test.node(), {}, 0
    for _ = 1, 3 do
        local handle = node:run(serve)
        count = count + (seen[handle] and 0 or 1)
        seen[handle] = true
        node:restart()
    end
    test.eq(count, 3)
end)

test.case("a name goes with its owner and can be taken again at once", function()
    for _ = 1, 200 do
        local handle = serve "BANK"
        test.eq(who "BANK", handle)
        skynet.kill(handle)
        test.raises("BANK", who, "BANK")
    end
    local last = serve "BANK"
    require("skynet.directory").remove("name", "nothing")
    test.eq(who "BANK", last)
    test.ok(not test.output():find "did not get")
end)

test.case("the second claim of a name is lost and logged", function()
    local first = serve "BANK"
    skynet.name("BANK", first)
    local second = serve "BANK"
    test.eq(who "BANK", first)
    test.logged((":%08x did not get the global name BANK: :%08x"):format(second, first))
end)

test.case("a log service, which starts before the harbor, can take a global name", function()
    local folder = test.folder()
    test.write(folder .. "/early_log.lua", [[
        local skynet = require "skynet.manager"
        skynet.register_protocol { name = "text", id = skynet.PTYPE_TEXT, dispatch = function() end }
        skynet.start(function()
            assert(require("skynet.datacenter").peek "nothing" == nil)
            skynet.dispatch("lua", function() skynet.retpack(skynet.self()) end)
            skynet.register "LOG"
        end)
    ]])
    local config = { logservice = "snlua", logger = "early_log", luaservice = folder .. "/?.lua" }
    local lone, a, b = test.node { config = config }, test.mesh(2, {
        config = function(id) return id == 2 and config or {} end,
    })
    test.eq(lone:run(who, "LOG"), lone:run(skynet.localname, ".logger"))
    mesh.agree("LOG", b:run(skynet.localname, ".logger"), a, b)
end)

test.case("bad names are refused", function()
    test.raises("1 to 255 bytes, not 0", harbor.globalname, "")
    test.raises("1 to 255 bytes, not 256", harbor.globalname, ("n"):rep(256))
    test.raises("no global name", harbor.globalname, ".local")
    local gone = serve()
    skynet.kill(gone)
    test.raises("no such service", harbor.globalname, "BANK", gone)
    local long = ("n"):rep(255)
    test.eq(serve(long), who(long))
end)

test.case("what waits for a name is bounded, and a timed-out call frees its share", function()
    local block = ("x"):rep(4 << 20)
    for _ = 1, 40 do
        test.raises("timed out %(not sent%)", skynet.calltimeout, 1, "LATE", "lua", "note", block)
    end
    local taken = 0
    while taken < 100 and pcall(skynet.send, "LATE", "lua", "note", block) do
        taken = taken + 1
    end
    test.eq(taken, 16)
    test.raises("LATE", who, "LATE")
    test.eq(#skynet.call(serve "LATE", "lua", "notes"), 16)
end)

test.case("what has waited for a name is not lost to mailbox_limit", {
    config = { mailbox_limit = "1MiB" },
}, function()
    local block = ("x"):rep(100000)
    for _ = 1, 100 do
        skynet.send("LATE", "lua", block)
    end
    local server = test.spawn(function()
        local count = 0
        skynet.dispatch("lua", function(session)
            count = count + 1
            if session ~= 0 then
                skynet.retpack(count - 1)
            end
        end)
        skynet.register "LATE"
    end)
    test.eq(test.eventually(function() return skynet.call(server, "lua") end), 100)
end)

test.case("a wait for a name is logged with the nearest one", { real_time = true }, function()
    serve "LOBBY"
    serve "MATCHMAKER"
    local call = test.async(who, "MATCHMAKR")
    test.logged "waited 5 s for the global name MATCHMAKR.*nearest name is MATCHMAKER"
    test.eq(call.done, false)
    test.eq(serve "MATCHMAKR", call:join())
end)

test.case("messages sent before a name exists arrive in order", function()
    local a, b = test.mesh(2)
    a:run(function()
        for i = 1, 500 do
            skynet.send("LATE", "lua", "note", i)
        end
    end)
    local notes = a:async(function()
        for i = 501, 5000 do
            skynet.send("LATE", "lua", "note", i)
            if i % 10 == 0 then
                skynet.sleep(0.1)
            end
        end
        return skynet.call("LATE", "lua", "notes")
    end)
    b:run(serve, "LATE")
    local got = notes:join()
    test.eq(#got, 5000)
    for i = 1, #got do
        test.eq(got[i], i)
    end
end)

test.case("every order of joining, registering and asking finds the name", function()
    local a, b, c = test.mesh(3, { late = function(id) return id > 1 end })
    local early = a:run(serve, "EARLY")
    local asked_before_the_owner_joined = a:async(harbor.queryname, "LATE")
    b:start()
    test.eq(b:run(harbor.queryname, "EARLY"), early)
    c:start()
    local asked_before_the_claim = b:async(harbor.queryname, "LATE")
    local late = c:run(serve, "LATE")
    test.eq({ asked_before_the_owner_joined:join(), asked_before_the_claim:join() }, { late, late })
    b:restart()
    test.eq(b:run(harbor.queryname, "LATE"), late)
end)

test.case("a name that has lost its owner fails calls until it is taken again", function()
    local a, b, c = test.mesh(3)
    local first = b:run(serve, "BANK")
    mesh.agree("BANK", first, a, b, c)
    b:run(skynet.kill, first)
    test.eventually(function()
        return test.raises(c.run, c, who, "BANK"):find "BANK.*lost its owner %(not sent%)"
    end)
    local query = a:async(harbor.queryname, "BANK")
    local second = c:run(serve, "BANK")
    test.eq(query:join(), second)
    mesh.agree("BANK", second, a, b, c)
end)

test.case("a name can move to another node as soon as its owner is heard to end", function()
    local a, b = test.mesh(2)
    for round = 1, 10 do
        local name = "BANK" .. round
        local old = b:run(function()
            local handle = test.server { quit = function() skynet.exit() end }
            skynet.name(name, handle)
            return handle
        end)
        local new = a:run(function()
            test.eq(harbor.queryname(name), old)
            pcall(skynet.call, name, "lua", "quit")
            return serve(name)
        end)
        mesh.agree(name, new, a, b)
    end
end)

test.case("nodes that race for a name agree on one owner, and the losers log it", function()
    local nodes = { test.mesh(3) }
    local jobs = {}
    for i, node in ipairs(nodes) do
        jobs[i] = node:async(serve, "BANK")
    end
    local handles = { jobs[1]:join(), jobs[2]:join(), jobs[3]:join() }
    local winner = test.eventually(function()
        return nodes[1]:run(function() return require("skynet.directory").get("name", "BANK") end)
    end).owner
    mesh.agree("BANK", winner, table.unpack(nodes))
    for i, node in ipairs(nodes) do
        if handles[i] ~= winner then
            node:logged(("did not get the global name BANK: :%08x"):format(winner))
        end
    end
end)

test.case("a name that is given to another node's service goes with that service", function()
    local a, b = test.mesh(2)
    local handle = b:run(serve)
    a:run(harbor.globalname, "BANK", handle)
    mesh.agree("BANK", handle, a, b)
    a:stop()
    a:start()
    mesh.agree("BANK", handle, a)
    b:run(skynet.kill, handle)
    test.eventually(function()
        return test.raises(a.run, a, who, "BANK"):find "lost its owner"
    end)
end)

test.case("entries are claimed, replaced, watched and removed", function()
    local directory = require "skynet.directory"
    local owner, seen = serve(), {}
    local _, first = directory.put("fruit", "apple", "red")
    local cancel = directory.watch("fruit", function(entry, gone)
        seen[#seen + 1] = ("%s %s %s"):format(entry.key, entry.value, gone)
    end)
    test.eq({ directory.claim("fruit", "apple", "green", owner) }, { false, first })
    test.eq((directory.replace("fruit", "apple", "green", nil, first.revision - 1)), false)
    local done, second = directory.replace("fruit", "apple", "green", nil, first.revision)
    test.ok(done and second.revision > first.revision)
    test.ok(directory.claim("fruit", "pear", "ripe", owner))
    test.eq(directory.remove("fruit", "pear", skynet.self()), false)
    skynet.kill(owner)
    directory.await("fruit", "pear", false)
    test.eq(directory.list "fruit", { apple = second })
    test.eq(seen, { "apple red false", "apple green false", "pear ripe false", "pear ripe true" })
    cancel()
    test.ok(directory.remove("fruit", "apple"))
    test.eq(#seen, 4)
    test.raises("at most 65536 bytes", directory.put, "fruit", "big", ("x"):rep(65537))
    test.raises("read%-only", directory.put, "member", "9", "")
end)

test.case("a global queryservice ends when the service starts, however late", function()
    test.service("late", function() skynet.start(function() end) end)
    local query = test.async(skynet.queryservice, true, "late")
    skynet.sleep(600)
    local handle = skynet.uniqueservice(true, "late")
    test.eventually(function() return query.done end, "the query ends")
    test.eq(query:join(), handle)
end)
