local harbor = require "skynet.harbor"
local skynet = require "skynet"
local test = require "skynet.test"

local function ask(address)
    return skynet.call(address or "MAYOR", "lua", "who")
end

-- As `node` sees it.
local function successor_of(mayor, node)
    return test.eventually(function()
        local now = node and node:run(ask) or ask()
        return now.handle ~= mayor.handle and now
    end, "another instance answers")
end

test.case("one instance gets the arguments, and is replaced when it ends", function()
    local handle = harbor.singleton("MAYOR", "mayor", "red", 7)
    test.eq(harbor.singleton("MAYOR", "mayor", "red", 7), handle)
    local first = ask()
    test.eq({ first.handle, first.arguments }, { handle, { "red", "7" } })
    skynet.send("MAYOR", "lua", "exit")
    test.ok(successor_of(first).fence > first.fence)
end)

test.case("mistakes raise, and leave nothing behind", function()
    test.raises("global name", harbor.singleton, ".mayor", "mayor")
    test.raises("name of a service", harbor.singleton, "MAYOR")
    test.raises("mayer", harbor.singleton, "MAYOR", "mayer")
    test.raises("the mayor is broken", harbor.singleton, "MAYOR", "mayor", "broken")
    test.raises("only a service that", harbor.fence)
    harbor.singleton("MAYOR", "mayor")
    test.raises("already offered", harbor.singleton, "MAYOR", "mayor", "other")
end)

test.case("it waits for a name that another service has", function()
    require "skynet.manager"
    local squatter = test.server {}
    skynet.name("MAYOR", squatter)
    harbor.queryname "MAYOR"
    local offer = test.async(harbor.singleton, "MAYOR", "mayor")
    test.logged "the singleton MAYOR waits"
    skynet.kill(squatter)
    test.eq(offer:join(), ask().handle)
end)

test.case("nodes that race get one instance, which moves when its node is killed", function()
    local nodes = { test.mesh(4) }
    local offers = {}
    for id = 2, 4 do
        offers[id] = nodes[id]:async(harbor.singleton, "MAYOR", "mayor")
    end
    local handle = offers[2]:join()
    test.eq({ offers[3]:join(), (offers[4]:join()) }, { handle, handle })
    local mayor = nodes[1]:run(ask)
    test.eq(mayor.handle, handle)
    for _, ending in ipairs { "kill", "stop" } do
        local home = nodes[mayor.handle >> 24]
        home[ending](home)
        local successor = successor_of(mayor, nodes[1])
        test.ok(successor.fence > mayor.fence)
        mayor = successor
    end
end)

test.case("a frozen instance gets no message after it wakes", function()
    local a, b = test.mesh(2, { config = { node_timeout = 1 } })
    b:run(harbor.singleton, "MAYOR", "mayor")
    a:run(harbor.singleton, "MAYOR", "mayor")
    local old = a:run(ask)
    test.eq(old.handle >> 24, 2)
    -- Its timer is due when the node wakes, before that can have heard any news.
    local path = test.folder() .. "/succeeded"
    b:run(skynet.call, old.handle, "lua", "soon check", path)
    b:freeze()
    local new = successor_of(old, a)
    test.ok(new.fence > old.fence)
    test.write(path, "yes")
    b:thaw()
    test.raises("call", b.run, b, ask, old.handle)
    test.eq(successor_of(old, b), new)
end)
