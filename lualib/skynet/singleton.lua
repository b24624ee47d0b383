--- `harbor.singleton` and `harbor.fence`. One service on each node does the work.
local skynet = require "skynet"

local singleton = {}

---@async
local function ask(...)
    return skynet.call(skynet.uniqueservice "harbor/singletons", "lua", ...)
end

--- Offers this node as a home for the one instance of `service` that has the global `name`.
--- Returns once there is an instance, here or elsewhere.
---@async
---@param name string
---@param service string
---@param ... string|number|boolean its arguments, as for `skynet.newservice`
---@return integer handle of the instance of the moment
function singleton.offer(name, service, ...)
    if type(name) ~= "string" or #name > 255 or not name:find("^[^.:]") then
        error(("a singleton needs a global name, not %s"):format(name), 2)
    end
    if type(service) ~= "string" or not service:find("^%S+$") then
        error(("the singleton %s needs the name of a service, not %s"):format(name, service), 2)
    end
    local words = table.pack(service, ...)
    for i = 1, words.n do
        words[i] = tostring(words[i])
    end
    local handle, failure = ask("offer", name, table.concat(words, " "))
    return handle or error(failure, 2)
end

--- The calling instance's fencing number, which is higher than that of every earlier instance.
---@async
---@return integer
function singleton.fence()
    return ask "fence"
        or error("only a service that harbor.singleton has started has a fencing number", 2)
end

return singleton
