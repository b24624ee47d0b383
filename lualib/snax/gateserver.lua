--- The frame of a gate: accepts clients, and gives a handler their length-prefixed messages.
local netpack = require "skynet.netpack"
local skynet = require "skynet"
local socketdriver = require "skynet.socketdriver"

local DEFAULT_MAXCLIENT = 1024
local DEFAULT_LINGER_CS = 200

---@class gateserver.Handler
---@field connect fun(fd: integer, peer: string)
---@field message fun(fd: integer, message: lightuserdata, size: integer) must pass on or free it
---@field disconnect? fun(fd: integer)
---@field error? fun(fd: integer, reason: string)
---@field warning? fun(fd: integer, unsent_kib: integer)
---@field open? fun(source: integer, options: table): ...
---@field command? fun(name: string, source: integer, ...): ...
---@field embed? boolean the service calls skynet.start itself

local gateserver = {}

---@type gateserver.Handler
local handler
local queue, options, opening
--- A socket is in one of these at most. `lingering` clients have finished sending, and `unseen`
--- sockets are those that the handler is not told about.
local clients, lingering, unseen = {}, {}, {}
local listener, client_count, is_full = nil, 0, false

local function uncount(fd)
    local was_client = clients[fd]
    clients[fd] = nil
    client_count = client_count - (was_client and 1 or 0)
    return was_client
end

--- Starts reading a client.
---@param fd integer
function gateserver.openclient(fd)
    if clients[fd] then
        socketdriver.start(fd)
    end
end

--- Closes a client, after what was written to it.
---@param fd integer
function gateserver.closeclient(fd)
    if uncount(fd) or lingering[fd] then
        lingering[fd] = nil
        socketdriver.close(fd)
    end
end

local on = {}

function on.init(id, address, port)
    if opening and id == listener then
        options.address, options.port = address, port
        skynet.wakeup(opening)
        opening = nil
    end
end

function on.open(fd, peer)
    local limit = tonumber(options.maxclient) or DEFAULT_MAXCLIENT
    if client_count < limit then
        clients[fd], client_count, is_full = true, client_count + 1, false
        return handler.connect(fd, peer)
    elseif not is_full then
        is_full = true
        skynet.error(("refusing %s and further clients: maxclient is %s"):format(peer, limit))
    end
    unseen[fd] = true
    socketdriver.shutdown(fd)
end

function on.data(fd, message, size)
    if clients[fd] then
        handler.message(fd, message, size)
    else
        socketdriver.drop(message, size)
    end
end

local has_relief = false

--- While the handler blocks on one frame, or after it has raised, a relief takes the rest.
local function relieve()
    has_relief = false
    on.more()
end

function on.more()
    for fd, message, size in netpack.pop, queue do
        if not has_relief then
            has_relief = true
            skynet.fork(relieve)
        end
        on.data(fd, message, size)
    end
end

function on.close(fd)
    if unseen[fd] then
        unseen[fd] = nil
        return
    end
    -- The client may still be listening for a reply, but is not kept for ever.
    if uncount(fd) then
        lingering[fd] = true
        skynet.timeout(options.linger or DEFAULT_LINGER_CS, function()
            gateserver.closeclient(fd)
        end)
    end
    if handler.disconnect then
        handler.disconnect(fd)
    end
end

function on.error(fd, reason)
    if clients[fd] then
        socketdriver.shutdown(fd)
        if handler.error then
            handler.error(fd, reason)
        end
    end
end

function on.warning(fd, unsent_kib)
    if handler.warning then
        handler.warning(fd, unsent_kib)
    end
end

local commands = {}

---@async
function commands.open(source, settings)
    if listener then
        error(("this gate is open already, on port %s"):format(options.port), 0)
    end
    listener = socketdriver.listen(settings.address or "0.0.0.0", settings.port, settings.backlog)
    options, opening, unseen[listener] = settings, {}, true
    skynet.wait(opening)
    skynet.error("Listen on", options.address, options.port)
    socketdriver.start(listener)
    if handler.open then
        return handler.open(source, options)
    end
end

function commands.close()
    if listener then
        socketdriver.close(listener)
        listener = nil
    end
end

local function run_command(_, source, name, ...)
    if commands[name] then
        skynet.retpack(commands[name](source, ...))
    elseif handler.command then
        skynet.retpack(handler.command(name, source, ...))
    else
        error(("this gate has no command %s"):format(name), 0)
    end
end

local function keep_queue(current, ...)
    queue = current
    return ...
end

--- Makes this service a gate.
---@param callbacks gateserver.Handler
function gateserver.start(callbacks)
    assert(callbacks.connect and callbacks.message, "a gate's handler needs connect and message")
    handler = callbacks
    skynet.register_protocol {
        name = "socket",
        id = skynet.PTYPE_SOCKET,
        unpack = function(message, size)
            return keep_queue(netpack.filter(queue, message, size))
        end,
        dispatch = function(_, _, event, ...)
            if event then
                on[event](...)
            end
        end,
    }
    local function serve()
        skynet.dispatch("lua", run_command)
    end
    if handler.embed then
        serve()
    else
        skynet.start(serve)
    end
end

return gateserver
