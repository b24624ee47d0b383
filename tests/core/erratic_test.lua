-- Services that call, fork, raise, kill and exit at random. Its full worth is under the sanitizers.
local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

local SEED = tonumber(os.getenv "ERRATIC_SEED") or 1
local SERVICES, ROUNDS, CALLS = 12, 20, 100

local function run_riot()
    local peers, open, answered = {}, 0, 0
    local function call(peer)
        local is_answered = pcall(skynet.call, peer, "lua", "call", 4)
        open, answered = open - 1, answered + (is_answered and 1 or 0)
    end
    for _ = 1, ROUNDS do
        for i = 1, SERVICES do
            if peers[i] and (math.random(20) == 1 or not kit.alive(peers[i])) then
                skynet.kill(peers[i])
                peers[i] = nil
            end
            peers[i] = peers[i] or skynet.newservice("erratic", math.random(1 << 40))
        end
        for i = 1, SERVICES do
            skynet.send(peers[i], "lua", "meet", peers)
        end
        for _ = 1, CALLS do
            open = open + 1
            skynet.fork(call, peers[math.random(SERVICES)])
        end
        skynet.sleep(0.2)
    end
    for i = 1, SERVICES do
        skynet.kill(peers[i])
    end
    test.eventually(function() return open == 0 end, "every call ends")
    test.ok(answered > 0)
end

local function case(name, config, body)
    config.logger = "/dev/null"
    test.case(name, { config = config, real_time = true }, function()
        math.randomseed(SEED)
        body()
    end)
end

case("erratic services keep to the rules", { thread = 4 }, run_riot)
case("erratic services keep to the rules in pools", { pooled = "erratic", pool_states = 3 }, run_riot)

case("erratic services leave nothing in their pool", { pooled = "*", pool_states = 1 }, function()
    local witness = test.server {
        survivors = function()
            for _ = 1, 3 do
                repeat until collectgarbage "step"
            end
            local count = 0
            for _ in pairs(rawget(string, "erratic")) do
                count = count + 1
            end
            return count
        end,
        watch = function() rawset(string, "erratic", setmetatable({}, { __mode = "k" })) end,
    }
    skynet.call(witness, "lua", "watch")
    run_riot()
    test.eventually(function() return skynet.call(witness, "lua", "survivors") == 0 end, "all are collected", 3)
end)
