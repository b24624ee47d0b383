-- Lines a second until the last one is in the file, from one service and from many.
local skynet = require "skynet"
local test = require "skynet.test"
local bench = require "bench"

local TEXTS = {
    short = "has entered the room",
    long = ("the quick brown fox jumps over it "):rep(30),
    chinese = ("玩家进入了房间，"):rep(8),
}

local function flood(text, services)
    local lines, writers = 30000000 // (60 + #text) // services, {}
    for i = 1, services do
        writers[i] = test.server { write = function()
            for number = 1, lines do
                skynet.error("player", number, text)
                if number % 100 == 0 then skynet.yield() end
            end
        end }
    end
    local began = skynet.hpc()
    for i, writer in ipairs(writers) do
        writers[i] = test.async(skynet.call, writer, "lua", "write")
    end
    for _, writer in ipairs(writers) do writer:join() end
    require("skynet.toolkit.system").drain_log()
    return lines * services / ((skynet.hpc() - began) / 1e9)
end

for _, kind in ipairs { "short", "long", "chinese" } do
    for _, services in ipairs { 1, 100 } do
        bench.alone(("log_%s_%d"):format(kind, services), "lines/s", function()
            return flood(TEXTS[kind], services)
        end, { logger = "log" })
    end
end
