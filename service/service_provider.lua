--- Keeps the services of skynet.service.
local Once = require "skynet.once"
local skynet = require "skynet.manager"

local services = Once.new()
local commands = {}

---@async
---@param name string
---@return integer?
local function start(name, ...)
    local cell = assert(skynet.newservice("service_cell", name))
    local ok, failure = pcall(skynet.call, cell, "lua", ...)
    if not ok then
        skynet.kill(cell)
        error(failure, 0)
    end
    return cell
end

---@async
function commands.launch(name, ...)
    return services:get(name, start, name, ...)
end

---@async
function commands.query(name)
    return services:get(name)
end

function commands.close(name)
    local handle = services.entries[name] and services.entries[name].handle
    if handle then
        services:forget(name, handle)
        skynet.kill(handle)
    end
    return handle ~= nil
end

skynet.start(function()
    skynet.info_func(function()
        return services:list()
    end)
    skynet.dispatch("lua", function(_, _, command, ...)
        skynet.retpack(commands[command](...))
    end)
end)
