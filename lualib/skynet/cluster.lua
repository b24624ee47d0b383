--- Calls between nodes that know each other by name. docs/cluster.md is the manual.
local skynet = require "skynet"
local core = require "skynet.cluster.core"

local cluster = {
    call = core.call,
    calltimeout = core.calltimeout,
    send = core.send,
    query = core.query,
    open = core.open,
    reload = core.reload,
    register = core.register,
    unregister = core.unregister,
    nodes = core.nodes,
}

--- Gives a local handle whose messages go to a service on another node.
---@param node string the node, or all in one: "db@store" or "db.store"
---@param address? skynet.cluster.Address
---@return integer handle
function cluster.proxy(node, address)
    if address ~= nil then
        return core.proxy(node, tonumber(address) or address)
    end
    local at = type(node) == "string" and (node:find("@", 2, true) or node:find(".", 2, true))
    if not at then
        error(("%s is not of the form node@name or node.name"):format(tostring(node)), 2)
    end
    return core.proxy(node:sub(1, at - 1), node:sub(at))
end

---@type table<string, integer>
local senders = {}

--- For programs that pack their own requests: a service that takes `"req", address, payload, size`
--- as a call and `"push", ...` as a send, and passes them to the node.
---@async
---@param node string
---@return integer handle
function cluster.get_sender(node)
    senders[node] = senders[node]
        or skynet.call(skynet.uniqueservice "clusterd", "lua", "sender", node)
    return senders[node]
end

--- Binds a snax service on another node: the unique one of that name, unless `address` is given.
---@async
---@param node string
---@param name string
---@param address? skynet.cluster.Address
---@return table
function cluster.snax(node, name, address)
    local target = address or core.call(node, ".service", "QUERY", "snaxd", name)
    return require("skynet.snax").bind(cluster.proxy(node, target), name)
end

---@alias skynet.cluster.Watcher fun(node: string, up: boolean, cause?: string)

---@type { notify: skynet.cluster.Watcher }[]
local watches = {}

local function notify_watches(node, up, cause)
    for _, watch in ipairs(watches) do
        skynet.fork(watch.notify, node, up, cause)
    end
end

--- Calls `notify` in a new coroutine whenever a listed node comes up or goes down.
---@param notify skynet.cluster.Watcher
---@return fun() cancel
function cluster.watch(notify)
    if type(notify) ~= "function" then
        error(("cluster.watch needs a function, not a %s"):format(type(notify)), 2)
    end
    core.set_listener(notify_watches)
    local watch = { notify = notify }
    watches[#watches + 1] = watch
    return function()
        for i = #watches, 1, -1 do
            if watches[i] == watch then
                table.remove(watches, i)
            end
        end
    end
end

--- Lets other nodes use this node's datacenter, through `cluster.datacenter`.
---@async
function cluster.opendatacenter()
    skynet.uniqueservice "cluster/datacenter"
end

--- The datacenter of a node that has called `cluster.opendatacenter`. Each use is a call to it.
---@param node string
---@return table<"get"|"set"|"wait"|"cas", async fun(...): any>
function cluster.datacenter(node)
    local datacenter = {}
    for _, verb in ipairs { "get", "set", "wait", "cas" } do
        ---@async
        datacenter[verb] = function(...)
            return core.call(node, ".cluster_datacenter", verb, ...)
        end
    end
    return datacenter
end

return cluster
