--- A plain or TLS connection, as the HTTP client and WebSockets use it.
local skynet = require "skynet"
local Input = require "skynet.http.input"
local sockethelper = require "http.sockethelper"
local syntax = require "skynet.http.syntax"

---@class http.Transport
---@field id integer the socket
---@field input http.Input
---@field write http.Write
---@field authority string? of a client: host and port as the URL has them
---@field session ltls.Session?
---@field timed_out boolean?
---@field package timer integer?
local transport = {}
transport.__index = transport

local client_context, server_context

---@param id integer a started socket
---@return http.Transport
function transport.new(id)
    return setmetatable({
        id = id,
        input = Input.new(sockethelper.readfunc(id)),
        write = sockethelper.writefunc(id),
    }, transport)
end

--- Does the TLS handshake: as a client of `host`, or with no host as the server.
---@async
---@param host string?
function transport:secure(host)
    local tls = require "http.tlshelper"
    if host then
        client_context = client_context or tls.newctx()
        self.session = tls.newtls("client", client_context, host)
        tls.init_requestfunc(self.id, self.session)()
    else
        if not server_context then
            local context = tls.newctx()
            context:set_cert(
                skynet.getenv "certfile" or "./server-cert.pem",
                skynet.getenv "keyfile" or "./server-key.pem"
            )
            server_context = context
        end
        self.session = tls.newtls("server", server_context)
        tls.init_responsefunc(self.id, self.session)()
    end
    self.input = Input.new(tls.readfunc(self.id, self.session))
    self.write = tls.writefunc(self.id, self.session)
end

function transport:cancel_timeout()
    if self.timer then
        skynet.cancel(self.timer)
        self.timer = nil
    end
end

---@async
function transport:close()
    self:cancel_timeout()
    sockethelper.close(self.id)
    if self.session then
        self.session:close()
    end
end

--- Closes, and raises `err`: a failure of the socket as `socket_error`, and any other as text.
---@async
---@param err any
function transport:fail(err)
    self:close()
    if self.timed_out then
        error(sockethelper.socket_error(self.authority .. " timed out"))
    end
    error(err == sockethelper.socket_error and err or self.authority .. ": " .. tostring(err), 0)
end

---@param authority string
---@return string host, integer? port
local function split(authority)
    if authority:find "^[^[]*:.*:" and not authority:find "@" then
        error(("Invalid host: bare IPv6 address '%s' needs brackets"):format(authority), 0)
    end
    local host, port = syntax.split_authority(authority)
    if not host then -- the text may hold a password, so it is not repeated
        error(("Invalid host: %s; write it as NAME or NAME:PORT"):format(port), 0)
    end
    return host:match "^%[(.*)%]$" or host, port --[[@as integer?]]
end

--- Connects. With a `timeout`, the connection is cut that many centiseconds from now.
---@async
---@param authority string "host" or "host:port"
---@param secure boolean
---@param timeout number?
---@param resolve (async fun(name: string, timeout: number?): string)?
---@return http.Transport
function transport.dial(authority, secure, timeout, resolve)
    local host, port = split(authority)
    local due = timeout and skynet.now() + timeout
    local is_name = not (host:find ":" or host:find "^[%d.]+$")
    local address = resolve and is_name and resolve(host, timeout) or host
    port = port or secure and 443 or 80
    local self = transport.new(sockethelper.connect(address, port, due and due - skynet.now()))
    self.authority = authority
    if due then
        self.timer = skynet.timeout(due - skynet.now(), function()
            self.timer, self.timed_out = nil, true
            sockethelper.shutdown(self.id)
        end)
    end
    if secure then
        local ok, err = pcall(self.secure, self, host)
        if not ok then
            self:fail(err)
        end
    end
    return self
end

return transport
