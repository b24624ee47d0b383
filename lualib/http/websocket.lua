--- WebSocket servers and clients (RFC 6455). A connection is known by its socket's id.
local socket = require "skynet.socket"
local Transport = require "skynet.http.transport"
local frame = require "skynet.http.frame"
local frames = require "skynet.http.frames"
local httpd = require "http.httpd"
local message = require "skynet.http.message"
local patience = require "skynet.http.patience"
local socket_error = require("http.sockethelper").socket_error
local syntax = require "skynet.http.syntax"
local upgrade = require "skynet.http.upgrade"

local _, MAX_FROM_SERVER, MAX_FROM_CLIENT = syntax.limits()
local OPCODES = frames.OPCODES
local DEFAULT_PROTOCOLS = { "chat" }

---@class websocket.Connection
---@field id integer
---@field addr string?
---@field real_ip string?
---@field package transport http.Transport
---@field package is_client boolean?
---@field package receive (async fun(): string|false, string, integer?)?

--- Each is optional, and runs in the coroutine of `accept`, apart from `warning`.
---@class websocket.Handler
---@field connect? async fun(id: integer)
---@field handshake? async fun(id: integer, header: http.Header, target: string)
---@field message? async fun(id: integer, data: string, kind: "text"|"binary")
---@field ping? async fun(id: integer)
---@field pong? async fun(id: integer)
---@field close? async fun(id: integer, code: integer?, reason: string?)
---@field error? async fun(id: integer, err: any)
---@field warning? async fun(connection: websocket.Connection, unsent_kib: integer)

---@class websocket.Options
---@field upgrade? { method: string, url: string, header: http.Header } a request already read
---@field protocols? string[] the subprotocols to choose from; the default is { "chat" }

local websocket = {}

---@type table<integer, websocket.Connection>
local connections = {}

---@param id integer
---@return websocket.Connection
local function find(id)
    return connections[id] or error(("websocket %s is closed"):format(id), 3)
end

---@async
---@param connection websocket.Connection
---@param kind string
---@param payload string?
---@param mask integer?
local function send(connection, kind, payload, mask)
    connection.transport.write(frame.encode(OPCODES[kind], payload, mask or connection.is_client))
end

---@async
---@param connection websocket.Connection
---@param farewell string? the payload of a close frame to send first, if the peer is still there
local function release(connection, farewell)
    if connections[connection.id] == connection then
        connections[connection.id] = nil
        if farewell then
            pcall(send, connection, "close", farewell)
        end
        connection.transport:close()
    end
end

--- The next message or control frame, after answering as the protocol demands.
---@async
---@param connection websocket.Connection
---@return string|false kind, string payload_or_why
local function receive(connection)
    local kind, payload, close_code = connection.receive()
    if kind == "ping" then
        send(connection, "pong", payload)
    elseif kind == "close" then
        pcall(send, connection, "close", payload:sub(1, 2))
    elseif not kind then
        release(connection, string.pack(">I2", close_code --[[@as integer]]))
        return false, "websocket protocol error: " .. payload
    end
    return kind, payload
end

---@async
local function notify(handler, event, ...)
    local callback = handler and handler[event]
    if callback then
        callback(...)
    end
end

--- Answers the client's request. Returns its header and target, or nothing if it was refused.
---@async
---@param transport http.Transport
---@param options websocket.Options
---@return http.Header? header, string? target
local function answer_request(transport, options)
    local request = options.upgrade
    local reply, status, why
    if not request then
        local ok, method, target, header, version =
            patience.pcall(message.read_request_head, transport.input)
        if not ok then
            status = message.refusal_status(method) or error(method, 0)
        elseif version == 10 then
            status = 505
        else
            request = { method = method, url = target, header = header }
        end
    end
    if request then
        reply, status, why =
            upgrade.answer(request.method, request.header, options.protocols or DEFAULT_PROTOCOLS)
        if reply then
            transport.write(reply)
            return request.header, request.url
        end
    end
    httpd.write_response(transport.write, status --[[@as integer]], why)
end

--- Runs until the connection ends. Returns the rule that the client broke, if it did.
---@async
---@param connection websocket.Connection
---@param handler websocket.Handler?
---@param options websocket.Options
---@return string?
local function serve(connection, handler, options)
    local id = connection.id
    notify(handler, "connect", id)
    if connections[id] then
        local header, target = answer_request(connection.transport, options)
        if not header then
            return notify(handler, "close", id)
        end
        connection.real_ip = header["x-real-ip"]
        connection.receive = frames.reader(connection.transport.input, MAX_FROM_CLIENT)
        notify(handler, "handshake", id, header, target)
    end
    while connections[id] do
        local ok, kind, payload = pcall(receive, connection)
        if ok and not kind then
            notify(handler, "error", id, payload)
            return payload
        elseif not connections[id] then
            break
        elseif not ok then
            error(kind == socket_error and kind or socket_error(kind)) -- TLS failures too
        elseif kind == "text" or kind == "binary" then
            notify(handler, "message", id, payload, kind)
        elseif kind ~= "close" then
            notify(handler, kind, id)
        elseif payload == "" then
            return notify(handler, "close", id)
        else
            return notify(handler, "close", id, (string.unpack(">I2", payload)), payload:sub(3))
        end
    end
    notify(handler, "close", id)
end

--- Serves a connection to its end, and closes its socket. Returns false and the cause when a
--- handler raised, the TLS handshake failed or the client broke the protocol.
---@async
---@param id integer a socket that has not been started, unless `options.upgrade` is given
---@param handler websocket.Handler?
---@param protocol "ws"|"wss"|nil
---@param address string? for `addrinfo`
---@param options websocket.Options?
---@return boolean ok, any err
function websocket.accept(id, handler, protocol, address, options)
    options = options or {}
    if protocol and protocol ~= "ws" and protocol ~= "wss" then
        error("invalid websocket protocol: " .. tostring(protocol), 2)
    end
    ---@type any, any
    local ok, err = true, nil
    if not options.upgrade then
        ok, err = socket.start(id)
        if not ok then
            return false, err
        end
    end
    local transport = Transport.new(id)
    local connection = { id = id, addr = address, transport = transport }
    if protocol == "wss" then
        ok, err = pcall(transport.secure, transport)
    end
    if ok and handler and handler.warning then
        ---@async
        ok, err = pcall(socket.warning, id, function(_, kib) handler.warning(connection, kib) end)
    end
    if not ok then
        transport:close()
        return false, tostring(err)
    end

    connections[id] = connection
    err = select(2, xpcall(serve, debug.traceback, connection, handler, options))
    local closed_here = connections[id] == nil
    release(connection)
    if err ~= socket_error then
        return err == nil, err
    elseif closed_here then
        notify(handler, "close", id)
    else
        notify(handler, "error", id, err)
    end
    return true
end

--- Raises unless the handshake succeeds.
---@async
---@param url string "ws://host:port/path" or "wss://..."
---@param header http.Header?
---@param timeout number? centiseconds for the connection and its handshakes
---@return integer id
function websocket.connect(url, header, timeout)
    local scheme, authority, target = url:match "^(wss?)://([^/?]+)/?(.*)$"
    if not scheme then
        error("invalid protocol: a websocket's URL begins with ws:// or wss://", 2)
    end
    local transport = Transport.dial(authority, scheme == "wss", timeout)
    local ok, err = pcall(upgrade.request, transport, "/" .. target, header)
    if not ok or transport.timed_out then
        transport:fail(err)
    end
    transport:cancel_timeout()
    connections[transport.id] = {
        id = transport.id,
        addr = authority,
        transport = transport,
        is_client = true,
        receive = frames.reader(transport.input, MAX_FROM_SERVER),
    }
    return transport.id
end

--- Returns the next message, or false and the payload of the peer's close frame. Raises when the
--- connection breaks. After either of those it is closed.
---@async
---@param id integer
---@return string|false data, string? close_payload
function websocket.read(id)
    local connection = find(id)
    while true do
        local ok, kind, payload = pcall(receive, connection)
        if not ok or not kind then
            release(connection)
            error(ok and payload or kind, 0)
        elseif kind == "close" then
            release(connection)
            return false, payload
        elseif kind == "text" or kind == "binary" then
            return payload
        end
    end
end

---@async
---@param id integer
---@param data string
---@param kind "text"|"binary"|nil the default is "text"
---@param mask integer? a client's frames get a random one without it
function websocket.write(id, data, kind, mask)
    if kind and kind ~= "text" and kind ~= "binary" then
        error(('a message is "text" or "binary", not %q'):format(kind), 2)
    end
    send(find(id), kind or "text", data, mask)
end

---@async
---@param id integer
function websocket.ping(id)
    send(find(id), "ping")
end

--- Does nothing to a connection that is closed already.
---@async
---@param id integer
---@param code integer?
---@param reason string? cut to the 123 bytes that fit
function websocket.close(id, code, reason)
    local connection = connections[id]
    if not connection then
        return
    end
    reason = reason or ""
    if #reason > 123 then -- between characters, or a browser would refuse the frame
        reason = reason:sub(1, 124):gsub("[^\128-\191]?[\128-\191]*$", "")
    end
    local farewell = code and string.pack(">I2", code) .. reason or ""
    release(connection, connection.receive and farewell)
end

---@param id integer
---@return boolean
function websocket.is_close(id)
    return connections[id] == nil
end

--- The address given to `accept`, or the host and port given to `connect`.
---@param id integer
---@return string?
function websocket.addrinfo(id)
    return find(id).addr
end

--- The request's X-Real-IP, which only a proxy in front makes trustworthy.
---@param id integer
---@return string?
function websocket.real_ip(id)
    return find(id).real_ip
end

return websocket
