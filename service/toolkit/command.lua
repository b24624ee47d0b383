-- The start service of `skyharbor COMMAND`. A command is a module in lualib/skynet/command/ that
-- returns a function from its arguments to its exit status.
local skynet = require "skynet"
local system = require "skynet.toolkit.system"

local words = {}
for i = 1, math.maxinteger do
    words[i] = skynet.getenv("command_word" .. i)
    if not words[i] then
        break
    end
end
local name = table.remove(words, 1)

local function explain(problem)
    return type(problem) == "table" and problem or debug.traceback(problem, 2)
end

local function run()
    local ok, result = xpcall(function()
        return require("skynet.command." .. name)(words)
    end, explain)
    io.stdout:flush()
    if not ok then
        io.stderr:write(
            ("skyharbor %s: %s\n"):format(name, result.refusal or result.failure or result)
        )
        result = result.refusal and 2 or 1
    end
    system.exit(result or 0)
end

skynet.start(function()
    skynet.fork(run)
end)
