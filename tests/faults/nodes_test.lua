-- Nodes that die, and nodes that only look as if they had.
local skynet = require "skynet"
local test = require "skynet.test"
local drill = require "drill"

local function fails_at_once(node, target)
    drill.within(0.5, function()
        test.raises("not sent", node.run, node, drill.call, target, "echo")
    end)
end

drill.case("a killed node fails its calls, and a new life takes no old handle", {}, function(net)
    local target = net:service(2)
    for _ = 1, drill.strict and 100 or 2 do
        local old, parked = target, net:park(1, target)
        drill.within(1, function()
            net[2]:kill()
            test.raises("2 .*is down.*outcome unknown", parked.join, parked)
        end)
        fails_at_once(net[1], old)

        drill.within(1, function()
            net[2]:start()
            target = net:service(2)
            net:await_answer(1, target)
        end)
        test.raises("no such service", net[1].run, net[1], drill.call, old, "echo")
    end
end)

drill.case("a node that dialled and was killed fails the calls made to it", {}, function(net)
    net:await_answer(2, net:service(1))
    local parked = net:park(1, net:service(2))
    drill.within(1, function()
        net[2]:kill()
        test.raises("outcome unknown", parked.join, parked)
    end)
end)

drill.case("a node that stops says goodbye, after its last sends", {}, function(net)
    local sink, target = net:service(1), net:service(2)
    local parked = net:park(1, target)
    net[2]:run(function()
        for number = 1, 4999 do drill.send(sink, "step", number) end
        skynet.onshutdown(function() drill.send(sink, "step", 5000, nil, ("x"):rep(6 << 20)) end)
    end)
    test.eq(net[2]:stop(), 0)
    test.raises(parked.join, parked)
    test.eq(net:command(1, sink, "steps"):join(), { last = 5000, disorder = 0 })
end)

drill.case("a frozen node fails its calls, and is used again when it wakes", { brief = true },
    function(net)
        local near, far = net:service(1), net:service(2)
        local outward, inward = net:park(1, far), net:park(2, near)
        drill.within(drill.timeout + 1, function()
            net[2]:freeze()
            test.raises("outcome unknown", outward.join, outward)
        end)
        fails_at_once(net[1], far)

        net[2]:thaw()
        test.raises("outcome unknown", inward.join, inward)
        net:await_answer(1, far)
        net:await_answer(2, near)
    end)

drill.case("a slow call, and workers that are all stuck, cause no false death",
    { brief = true, config = { thread = 1 } }, function(net)
        local target, seconds = net:service(2), drill.timeout * 1.3
        net:await_answer(1, target)
        local slow = net[1]:async(drill.call, target, "sleep", seconds)
        local blocked = net[1]:async(drill.block, seconds)
        net[2]:run(function()
            local spinning = drill.strict and seconds or 0.3
            drill.spin(spinning)
            drill.block(seconds - spinning)
        end)
        blocked:join()
        test.eq(slow:join(), "rested")
    end)

drill.case("the death of one node of three leaves the others' calls alone", { nodes = 3 },
    function(net)
        local second, third = net:service(2), net:service(3)
        local kept, lost = net:park(1, second), net:park(2, third)
        net[3]:kill()
        test.raises("outcome unknown", lost.join, lost)
        skynet.sleep(10)
        test.eq(net[1]:run(drill.call, second, "parked"), 1)
        test.eq(kept.done, false)
    end)

drill.case("sends to a service that has ended are logged, and hide no other warning", {},
    function(net)
        local gone, target = net:service(2), net:service(1)
        net[2]:run(function() require("skynet.manager").kill(gone.handle) end)
        net[2]:run(drill.call, target, "echo")
        net[1]:run(function()
            for _ = 1, 40 do
                drill.send(gone, "echo")
                gone.handle = gone.handle + 1
            end
            pcall(drill.call, gone, "echo")
        end)
        net[2]:logged(("dropped a message from .* to :%08x: no such service"):format(gone.handle))
        net[1]:kill()
        test.raises(net[2].run, net[2], drill.call, target, "echo")
        net[2]:run(drill.send, target, "echo")
        net[2]:logged "undelivered send"
    end)
