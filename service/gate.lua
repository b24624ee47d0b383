--- Tells a watchdog about clients, and forwards their frames to agents. The frames for an agent on
--- this node go to it straight from the socket.
local gateserver = require "snax.gateserver"
local netpack = require "skynet.netpack"
local skynet = require "skynet"
local socketdriver = require "skynet.socketdriver"

local watchdog
---@type table<integer, {agent?: integer|string, source?: integer}>
local routes = {}

local function report(event, ...)
    skynet.send(watchdog, "lua", "socket", event, ...)
end

local function relay(fd, frame)
    local route = routes[fd]
    if route and route.agent then
        skynet.redirect(route.agent, route.source, "client", fd, frame)
    elseif route then
        report("data", fd, frame)
    end
end

skynet.register_protocol {
    name = "client",
    id = skynet.PTYPE_CLIENT,
    unpack = skynet.tostring,
    dispatch = function(fd, _, frame)
        skynet.ignoreret()
        relay(fd, frame)
    end,
}

local function is_local(agent)
    return math.type(agent) == "integer" and agent >> 24 == skynet.self() >> 24
end

local function set_route(fd, agent, source)
    if not routes[fd] then
        error(("client %s is not connected"):format(fd), 0)
    end
    routes[fd] = { agent = agent, source = source }
    socketdriver.forward(fd, is_local(agent) and agent or skynet.self(), source)
    gateserver.openclient(fd)
end

local commands = {}

function commands.forward(caller, fd, source, agent)
    set_route(fd, agent or caller, source ~= 0 and source or skynet.self())
end

function commands.accept(_, fd)
    set_route(fd)
end

function commands.kick(_, fd)
    routes[fd] = nil
    gateserver.closeclient(fd)
end

gateserver.start {
    open = function(caller, options)
        watchdog = options.watchdog or caller
        return options.address, options.port
    end,
    connect = function(fd, peer)
        routes[fd] = {}
        report("open", fd, peer)
    end,
    message = function(fd, message, size)
        relay(fd, netpack.tostring(message, size))
    end,
    disconnect = function(fd)
        routes[fd] = nil
        report("close", fd)
    end,
    error = function(fd, reason)
        routes[fd] = nil
        report("error", fd, reason)
    end,
    warning = function(fd, unsent_kib)
        report("warning", fd, unsent_kib)
    end,
    command = function(name, ...)
        local command = commands[name] or error(("the gate has no command %s"):format(name), 0)
        return command(...)
    end,
}
