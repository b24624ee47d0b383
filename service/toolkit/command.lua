-- The start service of `skyharbor COMMAND`. A command is a module in lualib/skynet/command/ that
-- returns a function from its arguments to its exit status.
local skynet = require "skynet"
local arguments = require "skynet.toolkit.arguments"
local system = require "skynet.toolkit.system"

local words = {}
for i = 1, math.maxinteger do
    words[i] = skynet.getenv("command_word" .. i)
    if not words[i] then
        break
    end
end
local name = table.remove(words, 1)

local function is_help(word)
    return word == "--help" or word == "-h"
end

local function asks_for_help()
    for _, word in ipairs(words) do
        if word == "--" or is_help(word) then
            return word ~= "--"
        end
    end
end

local function run_command()
    if name == "" then
        io.stderr:write(require("skynet.toolkit.help").overview())
        return 2
    elseif name == "help" or is_help(name) or asks_for_help() then
        local help = require "skynet.toolkit.help"
        io.write(help.of(name) or help.of(words[1] or "") or help.overview())
        return 0
    end
    return require("skynet.command." .. name)(words)
end

local function run()
    local ok, result = xpcall(run_command, function(problem)
        return type(problem) == "table" and problem or debug.traceback(problem, 2)
    end)
    if ok then
        return result or 0
    elseif result == arguments.MISUSE then
        io.stderr:write(require("skynet.toolkit.help").usage(name))
    else
        io.stdout:flush()
        io.stderr:write(("skyharbor %s: %s\n"):format(name, result.text or result))
    end
    return result.status or 1
end

skynet.start(function()
    system.end_on_signals()
    skynet.fork(function()
        local status = run()
        local is_written, problem = io.stdout:flush()
        if status == 0 and not is_written then
            io.stderr:write(("skyharbor %s: cannot write the output: %s\n"):format(name, problem))
            status = 1
        end
        system.exit(status)
    end)
end)
