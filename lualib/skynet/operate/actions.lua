--- The operator's commands that change something, but for a reload.
local figures = require "skynet.operate.figures"
local skynet = require "skynet.manager"

local actions = {}

---@async
---@param handle integer
---@return table results with `n`
function actions.call(handle, ...)
    return table.pack(skynet.call(handle, "lua", ...))
end

--- Ends the services, or only the message that each is in the middle of.
---@param target string
---@param only_interrupt boolean
---@return integer[] handles
function actions.kill(target, only_interrupt)
    local handles = {}
    for _, service in ipairs(figures.largest(target, "busy", math.maxinteger)) do
        if service.handle == skynet.self() then
            error("that service answers these commands, and cannot be ended", 0)
        elseif not only_interrupt or service.busy > 0 then
            skynet.command(only_interrupt and "SIGNAL" or "KILL", skynet.address(service.handle))
            handles[#handles + 1] = service.handle
        end
    end
    return handles
end

---@async
function actions.data_get(...)
    return require("skynet.datacenter").get(...)
end

---@async
function actions.data_set(...)
    return require("skynet.datacenter").set(...)
end

--- The text is evaluated here, since it may require the program's modules.
---@async
---@param name string
---@param text string
---@return { version: integer, live: integer, members: integer }
function actions.data_push(name, text)
    local version = require("skynet.sharedata").publish(name, text)
    local live, members = 0, require("skynet.harbor").nodes()
    for _, member in ipairs(members) do
        live = live + (member.up and 1 or 0)
    end
    return { version = version, live = math.max(live, 1), members = math.max(#members, 1) }
end

return actions
