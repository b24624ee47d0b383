-- Senders that outrun their receivers on other nodes.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local drill = require "drill"

-- Each flood is twice the growth that is allowed, and its receiver takes ten strides a
-- second. Sanitizers keep freed memory for a while, so there only delivery is checked.
local SANITIZED = test.build:find "address" or test.build:find "thread"
local GROWTH_LIMIT = SANITIZED and math.huge or 100 << 20
local LARGE = { size = 32 << 10, count = drill.strict and 20000 or 6000, stride = 400 }
local SMALL = { size = 100, count = 3000000, stride = 20000 }

local function flood_in_flat_memory(net, target, shape)
    local source, before, most = net:service(1), {}, 0
    for number, node in ipairs(net) do before[number] = node:rss() end
    local flood = net:command(1, source, "flood", target, shape.count, shape.stride, shape.size)
    while not flood.done do
        for number, node in ipairs(net) do most = math.max(most, node:rss() - before[number]) end
        skynet.sleep(2)
    end
    test.eq(flood:join(), { last = shape.count, disorder = 0 })
    if drill.strict then test.note(("grew by %.0f MiB"):format(most / 2 ^ 20)) end
    test.ok(most < GROWTH_LIMIT, ("a node grew by %d bytes"):format(most))
end

for _, shape in ipairs { LARGE, drill.strict and SMALL or nil } do
    local flood = ("a flood of %d-byte messages"):format(shape.size)

    drill.case(flood .. " arrives whole, in flat memory", {}, function(net)
        flood_in_flat_memory(net, net:service(2), shape)
    end)

    drill.case(flood .. " is held back along a chain of nodes", { nodes = 3 }, function(net)
        local middle = net:service(2)
        net:command(2, middle, "pass_to", net:service(3)):join()
        flood_in_flat_memory(net, middle, shape)
    end)
end

-- A target on node 2 that is no service, but a proxy for `target`.
local function proxy_for(net, target)
    return { node = net[2].name, handle = net[2]:run(cluster.proxy, target.node, target.handle) }
end

for way, last in pairs { ["to a third node"] = 3, ["on its own node"] = 2 } do
    drill.cluster("a flood is held back when a proxy passes it " .. way, { nodes = last }, function(net)
        flood_in_flat_memory(net, proxy_for(net, net:service(last)), LARGE)
    end)
end

drill.cluster("a flood is held back when it passes into a mesh", { nodes = 1 }, function(net)
    net[2], net[3] = test.mesh(2)
    local address, sink = test.address(), net:service(3)
    for number = 1, 2 do net[number]:run(cluster.reload, { door = address }) end
    net[2]:run(cluster.open, "door")
    flood_in_flat_memory(net, { node = "door", handle = sink.handle }, LARGE)
end)

drill.cluster("two services that flood each other through proxies do not deadlock", { nodes = 3 },
    function(net)
        local left, right = net:service(1), net:service(3)
        local floods = {
            net:command(1, left, "flood", proxy_for(net, right), 100000, nil, 100),
            net:command(3, right, "flood", proxy_for(net, left), 100000, nil, 100),
        }
        for _, flood in ipairs(floods) do test.eq(flood:join(), { last = 100000, disorder = 0 }) end
    end)

drill.case("two services that flood each other do not deadlock", {}, function(net)
    local left, right = net:service(1), net:service(2)
    local count = drill.strict and 1000000 or 100000
    local floods = {
        net:command(1, left, "flood", right, count, nil, 100),
        net:command(2, right, "flood", left, count, nil, 100),
    }
    for _, flood in ipairs(floods) do test.eq(flood:join(), { last = count, disorder = 0 }) end
end)

drill.case("a crowded receiver holds up no other pair on its link", {}, function(net)
    local source, sink, other = net:service(1), net:service(2), net:service(2)
    net:await_answer(1, other)
    net[2]:run(skynet.send, sink.handle, "lua", "block", 0.5)
    local flood = net:command(1, source, "flood", sink, 30000, nil, 10)
    drill.within(0.4, function()
        net[1]:run(function()
            for number = 1, 100 do test.eq(drill.call(other, "step", number), number) end
        end)
    end)
    test.eq(flood:join().last, 30000)
end)

drill.case("a paused sender goes on when its receiver's node dies", {}, function(net)
    local source, sink = net:service(1), net:service(2)
    net:await_answer(1, sink)
    net[2]:freeze()
    local flood = net:command(1, source, "flood", sink, 20000, nil, 4096)
    skynet.sleep(30)
    test.eq(flood.done, false)
    net[2]:kill()
    test.raises("not sent", flood.join, flood)
end)

local function flood_until_send_raises(net, number, way_to)
    local sink, release = net:service(number), test.folder() .. "/release"
    local target = way_to and way_to(net, sink) or sink
    net:await_answer(1, target)
    net[number]:run(skynet.send, sink.handle, "lua", "block_until", release)
    local accepted = net[1]:run(function()
        local payload = ("x"):rep(8192)
        for step = 1, 50000 do
            local ok, cause = pcall(drill.send, target, "step", step, nil, payload)
            if not ok then
                test.contains(cause, "(not sent)")
                return step - 1
            end
        end
    end)
    test.write(release, "")
    test.eq(test.eventually(function() return net[1]:run(drill.call, target, "steps") end),
        { last = test.ok(accepted, "send raised"), disorder = 0 })
end

local SMALL_MAILBOX = { mailbox_limit = "12MiB" }

drill.case("a stuck receiver makes send raise at the hard limit, and loses nothing",
    { config = SMALL_MAILBOX }, function(net) flood_until_send_raises(net, 2) end)

drill.cluster("a stuck receiver behind a proxy makes send raise too",
    { nodes = 3, config = SMALL_MAILBOX }, function(net) flood_until_send_raises(net, 3, proxy_for) end)

drill.case("a message of max_message crosses both ways, and one byte more is refused",
    { config = { max_message = not drill.strict and "1MiB" or nil } }, function(net)
        local target = net:service(2)
        net[1]:run(function()
            local limit = drill.strict and 256 << 20 or 1 << 20
            local overhead = #skynet.packstring("echo", ("x"):rep(70000)) - 70000
            local largest = test.bytes(65537):rep(limit // 65536):sub(1, limit - overhead)
            test.ok(drill.call(target, "echo", largest) == largest)
            test.raises("too large: max_message", drill.call, target, "echo", largest .. "x")
            test.raises("too large: max_message", drill.send, target, "echo", largest .. "x")
            test.eq(drill.call(target, "echo", 1), 1)
        end)
    end)
