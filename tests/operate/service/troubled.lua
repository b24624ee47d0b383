-- A service with one planted fault for each command.
local skynet = require "skynet"

local lock = require "skynet.queue"()
local receipts = {}
local commands = {}

local function add_up(count)
    local sum = 0
    for i = 1, count do sum = sum + i % 7 + os.time() end
    return sum
end

function commands.quick() return "ok" end

function commands.slow() return (add_up(200000)) end

function commands.leak()
    for _ = 1, 100 do
        receipts[#receipts + 1] = { item = "tea" }
    end
end

function commands.loop()
    while true do add_up(10) end
end

function commands.pass(...)
    return (skynet.call(...))
end

function commands.locked(...)
    return (lock(commands.pass, ...))
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, command, ...)
        skynet.retpack(commands[command](...))
    end)
end)
