--- The "debug" protocol, which every Lua service answers. There may be a million that set an
--- `info_func` or are reloaded, so the other commands are loaded only when they are asked for.
local skynet = require "skynet"

local debugging = {}

---@type function?
local info

--- Sets what the INFO command answers with.
---@param f function
function debugging.info_func(f)
    info = f
end

---@type table<string, function>
local added = {}
---@type table<string, function>?
local built_in

--- Adds a command, which answers for itself. Those that are built in cannot be replaced.
---@param name string
---@param command function
function debugging.reg_debugcmd(name, command)
    added[name] = command
end

--- For the node's inspector.
---@async
---@param name string
local function operate(name, ...)
    if name == "reload" then
        return require "skynet.operate.reload.apply"(...)
    end
    return require("skynet.operate.inside")[name](...)
end

---@async
---@param name string
function debugging.dispatch(_, _, name, ...)
    if name == "OPERATE" then
        skynet.retpack(operate(...))
    elseif name == "INFO" and info then
        skynet.retpack(info(...))
    elseif name == "INFO" then
        skynet.retpack(nil)
    else
        built_in = built_in or require "skynet.debug.commands"
        local command = built_in[name] or added[name]
        if not command then
            error("no debug command " .. tostring(name), 0)
        end
        command(...)
    end
end

return debugging
