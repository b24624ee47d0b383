--- TLS over a socket, as read and write functions like those of `http.sockethelper`.
local ltls = require "ltls.c"
local Input = require "skynet.http.input"
local patience = require "skynet.http.patience"
local reply = require "skynet.http.reply"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"

local tlshelper = { newctx = ltls.newctx, newtls = ltls.newtls }

--- Each session's plain text, which its read functions share.
---@type table<ltls.Session, http.Input>
local inputs = setmetatable({}, { __mode = "k" })

---@async
---@param id integer
---@param session ltls.Session
local function shake_hands(id, session)
    local read, write = sockethelper.readfunc(id), sockethelper.writefunc(id)
    local received
    while true do
        local ok, answer = pcall(session.handshake, session, received)
        if not ok then
            pcall(write, session:write()) -- the alert that tells the peer why
            error(answer, 0)
        elseif answer then
            write(answer)
        end
        if session:finished() then
            return socket.farewell(id, function() return session:shutdown() end)
        end
        received = read()
    end
end

--- Returns the client's handshake. It may be given the server's name, if `newtls` was not.
---@param id integer
---@param session ltls.Session
---@return async fun(host: string?)
function tlshelper.init_requestfunc(id, session)
    ---@async
    return function(host)
        if host then
            session:set_ext_host_name(host)
        end
        shake_hands(id, session)
    end
end

--- Returns the server's handshake, which must be over within `http_timeout`.
---@param id integer
---@param session ltls.Session
---@return async fun()
function tlshelper.init_responsefunc(id, session)
    ---@async
    return function()
        local ok, err = patience.pcall(shake_hands, id, session)
        if not ok then
            error(err, 0)
        end
    end
end

---@param id integer
---@param session ltls.Session
---@return http.Input
local function input_of(id, session)
    local read = sockethelper.readfunc(id)
    local plain, ended
    ---@async
    local function decrypt(_, prompt)
        if prompt then
            socket.write(id, session:write(prompt))
        end
        if not plain then -- records may have come along with the handshake
            plain, ended = session:read()
        end
        while plain == "" do
            if ended then
                error(sockethelper.socket_error(("read failed fd = %d: closed"):format(id)))
            end
            plain, ended = session:read(read())
        end
        local bytes = plain
        plain = ""
        return bytes
    end
    inputs[session] = inputs[session] or Input.new(decrypt)
    return inputs[session]
end

---@param id integer
---@param session ltls.Session
---@return http.Read
function tlshelper.readfunc(id, session)
    return input_of(id, session):reader()
end

--- Returns a function that reads until the connection ends, up to `http_max_body`.
---@param id integer
---@param session ltls.Session
---@return async fun(): string
function tlshelper.readallfunc(id, session)
    ---@async
    return function() return reply.body(input_of(id, session), {}, nil) end
end

---@param id integer
---@param session ltls.Session
---@return http.Write
function tlshelper.writefunc(id, session)
    local write = sockethelper.writefunc(id)
    ---@async
    return function(bytes, is_paced) return write(session:write(bytes), is_paced) end
end

--- Returns a function that frees the session. The socket stays open, and sends close_notify
--- when it is closed.
---@param session ltls.Session
---@return fun()
function tlshelper.closefunc(session)
    return function() session:close() end
end

return tlshelper
