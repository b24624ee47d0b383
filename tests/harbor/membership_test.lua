-- RESTARTS sets how often a node is killed and started again.
local harbor = require "skynet.harbor"
local mesh = require "tests.harbor.lib.mesh"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local serve, who = mesh.serve, mesh.who

test.case("connect, link, nodes and watch follow a node that comes and goes", function()
    local a, b, c = test.mesh(3, { late = function(id) return id == 3 end })
    a:run(function()
        rawset(_G, "events", {})
        harbor.watch(function(id, up, cause)
            table.insert(_G.events, ("%d %s %s"):format(id, up, type(cause)))
        end)
        harbor.link(3)
        harbor.link(1)
        harbor.connect(1)
        test.raises("from 0 to 255, not 256", harbor.connect, 256)
    end)
    local connect = a:async(harbor.connect, 3)
    a:run(harbor.connect, 2)
    test.eq(connect.done, false)
    c:start()
    connect:join()
    local third = a:run(harbor.nodes)[3]
    test.eq({ third.id, third.address, third.up }, { 3, c.address, true })

    local link2, link3 = a:async(harbor.link, 2), a:async(harbor.link, 3)
    a:run(who, c:run(serve))
    c:kill()
    link3:join()
    test.eq(link2.done, false)
    local events = a:run(function() return _G.events end)
    table.sort(events, function(x, y) return x:sub(1, 1) .. #x < y:sub(1, 1) .. #y end)
    test.eq(events, { "1 true nil", "2 true nil", "3 true nil", "3 false string" })
    test.eq(b:stop(), 0)
    link2:join()
end)

test.case("a lone node is its own only member", function()
    test.eq(mesh.ids(), { 0 })
    harbor.link(7)
    test.raises("in no mesh", harbor.connect, 7)
    test.raises("no such service", who, 0x07000101)
end)

test.case("a node that stops leaves at once, with its names", function()
    local a, b = test.mesh(2, { config = { node_timeout = 600 } })
    mesh.agree("BANK", b:run(serve, "BANK"), a)
    test.eq(b:stop(), 0)
    mesh.members(a, "1")
    test.match(test.raises(a.run, a, who, "BANK"), "lost its owner")
    a:run(mesh.set, "writes", "do not wait for it")
end)

test.case("a restarted node is back before it is missed, above its old handles", { timeout = 300 },
    function()
        local a, b = test.mesh(2, { config = { node_timeout = 600 } })
        local earlier, slowest = {}, 0
        for life = 1, tonumber(os.getenv "RESTARTS") or 6 do
            local handle = b:run(serve, "BANK")
            test.ok(handle > (earlier[#earlier] or 0), "above the last life")
            mesh.agree("BANK", handle, a)
            for _, old in ipairs { earlier[1], earlier[#earlier] } do
                test.raises("call failed", a.run, a, who, old)
            end
            earlier[life] = handle
            b:kill()
            test.execute { "rm", "-rf", b.folder .. "/.skyharbor" }
            local start = test.clock()
            b:start()
            slowest = math.max(slowest, test.clock() - start)
        end
        if os.getenv "RESTARTS" then
            test.note(("the slowest start took %.0f ms"):format(slowest * 1000))
        end
    end)

test.case("a second live node with the same id is refused", function()
    local a, b, twin = test.mesh(3, { late = function(id) return id == 3 end })
    local handle = b:run(serve, "BANK")
    twin.config.harbor = 2
    twin:launch()
    test.eq(twin:wait(), 1)
    test.contains(twin:output(), "harbor id 2 is taken: the node at " .. b.address)
    mesh.agree("BANK", handle, a)
    test.ok(not b:output():find "declared down")
end)

test.case("a killed node's id can come back at another address", function()
    local a, b = test.mesh(2, { config = { node_timeout = 600 } })
    b:kill()
    b.config.address = test.address()
    b:start()
    mesh.agree("BANK", b:run(serve, "BANK"), a)
end)

test.case("auto takes a free id, and the same one after a restart", function()
    local a, b, c = test.mesh(3, { config = { harbor = "auto" } })
    local function id() return skynet.self() >> 24 end
    mesh.members(a, "253 254 255")
    local before = { a:run(id), b:run(id), c:run(id) }
    mesh.agree("BANK", b:run(serve, "BANK"), a, b, c)
    b:restart()
    test.eq({ a:run(id), b:run(id), c:run(id) }, before)
    mesh.agree("BANK", b:run(serve, "BANK"), a, b, c)
end)

test.case("a call to an id that never joined waits, and one to a node that is gone fails", function()
    local a, b, c = test.mesh(3, { late = function(id) return id == 3 end })
    local gone = b:run(serve)
    test.raises("node 9", a.run, a, skynet.calltimeout, 5, 0x09000101, "lua", "who")
    b:stop()
    c:start()
    test.raises("node 2.*not sent", c.run, c, who, gone)
end)

test.case("a node that wakes up declared down rejoins, and learns which names it lost", function()
    local a, b, c = test.mesh(3, mesh.quick)
    local kept, lost = b:run(serve, "KEPT"), b:run(serve, "LOST")
    mesh.agree("KEPT", kept, a, c)
    mesh.agree("LOST", lost, a, c)
    b:freeze()
    mesh.members(c, "1 3")
    local heir = c:run(serve, "LOST")
    mesh.agree("LOST", heir, a)
    b:thaw()
    b:logged(("lost the name LOST of :%08x to :%08x"):format(lost, heir))
    mesh.agree("LOST", heir, a, b, c)
    mesh.agree("KEPT", kept, a, b, c)
    test.eq(a:run(who, lost), lost)
end)

test.case("with one link of three cut, names and writes go on and nobody is removed", function()
    -- Node 3 cannot dial node 2, nor node 2 it; node 1 dials neither, but both dial node 1.
    local a, b, c = test.mesh(3, { late = function(id) return id > 1 end, config = { node_timeout = 2 } })
    local to_b, to_c = test.relay(b.address), test.relay(c.address)
    b.config.advertise, c.config.advertise = to_b.address, to_c.address
    to_b:blackhole()
    to_c:blackhole()
    b:start()
    c:start()
    local on_b, on_c = b:run(serve, "B"), c:run(serve, "C")
    mesh.agree("B", on_b, a)
    mesh.agree("C", on_c, a)
    test.eq(b:run(harbor.queryname, "C"), on_c)
    for i = 1, 20 do
        b:run(mesh.set, "count", i)
        test.eq(c:run(mesh.get, "count"), i)
    end
    test.raises("node 3", b.run, b, who, "C")
    mesh.members(a, "1 2 3")
    to_b:heal()
    to_c:heal()
    mesh.agree("B", on_b, a, b, c)
    mesh.agree("C", on_c, a, b, c)
    test.ok(not (b:output() .. c:output()):find "this node was declared down")
end)

test.case("busy workers cause no false death", function()
    local a, b = test.mesh(2, { config = { node_timeout = 1.5, thread = 1 } })
    b:run(function() os.execute "sleep 3.5" end)
    test.eq(a:run(mesh.ids), { 1, 2 })
    test.ok(not (a:output() .. b:output()):find "declared down")
end)

test.case("a mesh config that cannot work says why", function()
    local a, b = test.mesh(2, { late = function(id) return id == 2 end })
    local function refused(key, value, pattern)
        local good = b.config[key]
        b.config[key] = value
        b:launch()
        test.eq(b:wait(), 1)
        test.match(b:output(), pattern)
        b.config[key] = good
    end
    refused("address", nil, "skyharbor: [^\n]*harbor is 2, so the config needs address")
    refused("address", "127.0.0.1", "skyharbor: [^\n]*address is \"127.0.0.1\"[^\n]*port")
    refused("address", a.address, "skyharbor: [^\n]*address: [^\n]*in use")
    refused("datacenter", "durible", "skyharbor: [^\n]*must be \"memory\" or \"durable\"")
end)
