--- For programs that call skynet's `clusterd` themselves. skynet.cluster does not go through it.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local core = require "skynet.cluster.core"
local queue = require "skynet.queue"

---@type table<string, integer> by node
local senders = {}
local one_at_a_time = queue()

---@async
local function sender_for(node)
    senders[node] = senders[node] or skynet.newservice("clustersender", node)
    return senders[node]
end

local command = {
    proxy = cluster.proxy,
    queryname = core.registered,
    reload = cluster.reload,
    unregister = cluster.unregister,
}

function command.listen(name_or_host, port, maxclient)
    if port then
        return core.listen(name_or_host, port, maxclient)
    end
    return cluster.open(name_or_host, maxclient)
end

---@async
function command.sender(node)
    return one_at_a_time(sender_for, node)
end

--- Has every node that is in use, and not only those whose sender was asked for.
---@async
function command.senders()
    for node, report in pairs((cluster.nodes())) do
        if report.state ~= "idle" and report.state ~= "unlisted" then
            command.sender(node)
        end
    end
    return senders
end

skynet.start(function()
    skynet.dispatch("lua", function(_, source, verb, ...)
        if verb == "register" then
            local name, handle = ...
            cluster.register(name, handle or source)
            skynet.retpack()
            return
        end
        local serve = command[verb] or error(("clusterd has no command %s"):format(tostring(verb)))
        skynet.retpack(serve(...))
    end)
end)
