-- Everything at once. SKYHARBOR_CHURN_ROUNDS makes it longer, and SKYHARBOR_CHURN_SEED varies it.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"

local ROUNDS = tonumber(os.getenv "SKYHARBOR_CHURN_ROUNDS") or 60
local SEED = tonumber(os.getenv "SKYHARBOR_CHURN_SEED") or 1

-- Checks that each sender's numbers only rise: here they may be lost, but not doubled or swapped.
local function start_counter()
    local last = {}
    cluster.register("counter", test.server {
        count = function(sender, number)
            test.ok(number > (last[sender] or 0), ("%d after %s"):format(number, last[sender]))
            last[sender] = number
            return number
        end,
    })
end

local function keep_talking(sender)
    local number, answered, proxy = 0, 0, cluster.proxy "db@counter"
    while not skynet.getenv "stop_talking" do
        for _ = 1, 5 do
            number = number + 2
            cluster.send("db", "@counter", "count", sender, number - 1)
            skynet.send(proxy, "lua", "count", sender, number, ("x"):rep(number % 97 * 200))
        end
        number = number + 1
        local ok, answer = pcall(cluster.call, "db", "@counter", "count", sender, number)
        if ok then
            test.eq(answer, number)
            answered = answered + 1
        else
            test.ok(answer:find "%(not sent%)$" or answer:find "%(outcome unknown%)$", answer)
        end
        skynet.sleep(0.1)
    end
    return answered
end

test.case("every call ends, in order, through reloads, resets and restarts",
    { real_time = true, config = { thread = 4 }, timeout = 60 + ROUNDS }, function()
        local nodes, addresses, relays = {}, { test.address() }, {}
        start_counter()
        cluster.reload { me = addresses[1], db = addresses[1] }
        cluster.open "me"
        for i = 1, 2 do
            nodes[i] = test.node()
            nodes[i]:run(start_counter)
            nodes[i].cluster_address = probe.offer(nodes[i])
            relays[i] = test.relay(nodes[i].cluster_address)
            table.move({ nodes[i].cluster_address, relays[i].address }, 1, 2, #addresses + 1,
                addresses)
        end
        addresses[#addresses + 1] = test.address()

        local talkers = {}
        for sender = 1, 4 do
            talkers[sender] = test.async(skynet.call, test.server { talk = keep_talking }, "lua",
                "talk", sender)
        end
        math.randomseed(SEED)
        for _ = 1, ROUNDS do
            local dice, which, first = math.random(20), math.random(2), math.random(#addresses)
            if dice == 1 then
                nodes[which]:restart()
                nodes[which]:run(start_counter)
                probe.offer(nodes[which], nodes[which].cluster_address)
            elseif dice <= 5 then
                relays[which]:reset()
            elseif dice <= 7 then
                cluster.reload { db = false }
            elseif dice <= 11 then
                cluster.reload { db = { addresses[first], addresses[first % #addresses + 1] } }
            else
                cluster.reload { db = addresses[first] }
            end
            skynet.sleep(math.random(0, 10) / 10)
        end
        cluster.reload { db = addresses[2] }
        test.eventually(function() return cluster.call("db", "@probe", "who") end)
        skynet.setenv("stop_talking", "yes")
        for _, talker in ipairs(talkers) do test.ok(talker:join() > 0) end
    end)
