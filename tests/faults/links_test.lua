-- Connections that break, stall or crawl between nodes that are well.
local skynet = require "skynet"
local test = require "skynet.test"
local drill = require "drill"

-- Keeps numbered sends and calls going both ways. Returns a function that stops them and checks
-- that each arrived once, in order, and that no call failed.
local function start_traffic(net)
    local flows = {}
    for from = 1, 2 do
        local target = net:service(3 - from)
        net:await_answer(from, target)
        flows[from] = net[from]:async(function()
            local number, large = 0, test.bytes(200000)
            repeat
                for _ = 1, 200 do
                    number = number + 1
                    drill.send(target, "step", number)
                end
                test.ok(drill.call(target, "echo", large) == large)
                number = number + 1
                test.eq(drill.call(target, "step", number), number)
            until skynet.getenv "stop_traffic"
            test.eq(drill.call(target, "steps"), { last = number, disorder = 0 })
        end)
    end
    return function()
        for from = 1, 2 do net[from]:run(skynet.setenv, "stop_traffic", "yes") end
        for from = 1, 2 do flows[from]:join() end
    end
end

local function bytes_relayed(net)
    local total = 0
    for _, relay in ipairs(net.relays) do total = total + relay.bytes end
    return total
end

local function await_traffic(net, bytes)
    local goal = bytes_relayed(net) + bytes
    test.eventually(function() return bytes_relayed(net) > goal end, "traffic flows")
end

drill.case("resets under load lose, double and reorder nothing", { relays = true }, function(net)
    local finish = start_traffic(net)
    for _ = 1, drill.strict and 100 or 8 do
        await_traffic(net, 100000)
        net:all "reset"
    end
    finish()
end)

drill.case("a partition of 2 s fails no call", { relays = true }, function(net)
    local finish = start_traffic(net)
    await_traffic(net, 100000)
    net:all "blackhole"
    skynet.sleep(100)
    -- What the network held is lost too.
    net:all "reset"
    skynet.sleep(drill.strict and 100 or 50)
    net:all "heal"
    await_traffic(net, 100000)
    finish()
end)

drill.both("a damaged byte costs the connection, and no message", function(kind)
    local damage = 0
    local net = drill.network(kind, {
        relays = true,
        filter = function(bytes)
            if damage == 0 or #bytes < 1000 then return end
            damage = damage - 1
            return bytes:sub(1, 499) .. string.char(bytes:byte(500) ~ 1) .. bytes:sub(501)
        end,
    })
    local finish = start_traffic(net)
    damage = 3
    test.eventually(function() return damage == 0 end)
    finish()
end)

drill.case("after a long partition both sides recover, and nothing old comes late",
    { relays = true, brief = true }, function(net)
        local near, far = net:service(1), net:service(2)
        local outward, inward = net:park(1, far), net:park(2, near)
        drill.within(drill.timeout + 1, function()
            net:all "blackhole"
            net[1]:run(drill.send, far, "step", 1)
            test.raises("outcome unknown", outward.join, outward)
            test.raises("outcome unknown", inward.join, inward)
        end)
        net[1]:logged "1 [^\n]*send"

        drill.within(2, function()
            net:all "heal"
            net:await_answer(1, far)
            net:await_answer(2, near)
        end)
        -- The send whose outcome was unknown may have run, but only before this one.
        net[1]:run(drill.call, far, "step", 2)
        skynet.sleep(10)
        test.eq(net[1]:run(drill.call, far, "steps").last, 2)
    end)

drill.case("cutting one link of three leaves the others up",
    { nodes = 3, relays = true, brief = true }, function(net)
        local first, third = net:service(1), net:service(3)
        local kept = { net:park(2, first), net:park(3, first), net:park(1, third) }
        local lost = net:park(2, third)
        -- Nobody can dial 2 or 3 any more, but they still dial 1.
        for number = 2, 3 do net[number].relay:blackhole() end
        for number = 2, 3 do net[number].relay:reset() end
        test.raises("outcome unknown", lost.join, lost)
        test.eq(net[2]:run(drill.call, first, "parked"), 2)
        test.eq(net[1]:run(drill.call, third, "parked"), 2)

        net:all "heal"
        net:await_answer(2, third)
        for _, job in ipairs(kept) do test.eq(job.done, false) end
    end)

drill.both("a full, slow link causes no false death, and small calls pass a large one",
    function(kind)
        local bytes_a_second = math.huge
        local net = drill.network(kind, {
            relays = true,
            brief = true,
            filter = function(bytes)
                if #bytes > 1000 then skynet.sleep(#bytes / bytes_a_second * 100) end
            end,
        })
        local bulk, other = net:service(2), net:service(2)
        net:await_answer(1, bulk)
        bytes_a_second = 16e6
        local size = math.floor(bytes_a_second * drill.timeout * 1.3)
        local large = net[1]:async(function()
            return drill.call(bulk, "step", 1, nil, ("x"):rep(size))
        end)
        await_traffic(net, 100000)
        test.eq(net:command(1, net:service(1), "flood", other, 10, nil, 10):join().last, 10)
        test.eq(net[2]:run(skynet.call, bulk.handle, "lua", "steps").last, 0)
        test.eq(large:join(), 1)
    end)

drill.both("the secret is replaced while messages flow", function(kind)
    local old, new = ("01"):rep(32), ("02"):rep(32)
    local file = test.write("secret", old)
    local net = drill.network(kind, {
        relays = true,
        config = { secret = test.UNSET, secret_file = file },
    })
    local finish = start_traffic(net)
    for _, keys in ipairs { old .. "\n" .. new, new .. "\n" .. old, new } do
        assert(os.rename(test.write("secret.new", keys .. "\n"), file))
        net:all "reset"
        await_traffic(net, 100000)
    end
    finish()

    net[2]:kill()
    net[2].config.secret_file = test.write("only_new", new)
    net[2]:start()
    net:await_answer(2, net:service(1))
    test.ok(not (net[1]:output() .. net[2]:output()):find(new, 1, true))
end)
