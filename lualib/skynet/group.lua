--- Named sets of services, across the mesh. A member goes when its service or its node does.
local skynet = require "skynet"
local core = require "skynet.group.core"
local directory = require "skynet.directory"

local group = {}

group.members = core.members
group.pick = core.pick

---@param service? integer|string
---@return integer
local function handle_of(service)
    if service == nil then
        return skynet.self()
    end
    local handle = type(service) == "string" and skynet.localname(service) or service
    if math.type(handle) ~= "integer" then
        error(("a group's member is a handle or a local name in use, not %s"):format(service), 3)
    end
    return handle --[[@as integer]]
end

--- Returns once every node sees the member. Joining twice is joining once.
---@async
---@param name string
---@param service? integer|string a service of this node; by default, the caller
function group.join(name, service)
    local handle = handle_of(service)
    if skynet.harbor(handle) ~= skynet.harbor(skynet.self()) then
        error(("%s is on another node, and must join there"):format(skynet.address(handle)), 2)
    end
    directory.claim(core.space(name), tostring(handle), "", handle, true)
end

--- Returns once no node sees the member.
---@async
---@param name string
---@param service? integer|string by default, the caller
---@return boolean was_member
function group.leave(name, service)
    local handle = handle_of(service)
    return directory.remove(core.space(name), tostring(handle), handle)
end

--- `skynet.send` to every member. One that cannot be sent to does not keep the message from the
--- others: its error is raised afterwards.
---@param name string
---@param protocol string|integer
---@param ... any
---@return integer count of the members
function group.broadcast(name, protocol, ...)
    local members, failure = core.members(name), nil
    for i = 1, #members do
        local sent, why = pcall(skynet.send, members[i], protocol, ...)
        if not sent then
            failure = failure or why
        end
    end
    if failure then
        error(failure, 2)
    end
    return #members
end

return group
