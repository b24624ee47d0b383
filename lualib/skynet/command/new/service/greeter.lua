-- Greets visitors, and remembers them for an hour.
local skynet = require "skynet"

local HOUR = 60 * 60 * 100 -- in centiseconds

local known = {}
local commands = {}

---@param name string
---@return string
function commands.greet(name)
    if known[name] then
        return ("Welcome back, %s."):format(name)
    end
    known[name] = true
    skynet.timeout(HOUR, function()
        known[name] = nil
    end)
    return ("%s, %s!"):format(skynet.getenv "greeting" or "Hello", name)
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, command, ...)
        skynet.retpack(commands[command](...))
    end)
end)
