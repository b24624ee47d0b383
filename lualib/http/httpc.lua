--- An HTTP/1.1 client: one connection for each request, on the calling service's own sockets.
local Transport = require "skynet.http.transport"
local message = require "skynet.http.message"
local reply = require "skynet.http.reply"

---@class http.httpc
---@field timeout number? centiseconds for a whole request, or for the head of a stream
local httpc = {}

local resolve

--- From now on, names are looked up through `skynet.dns` at that server.
---@async
---@param server string?
---@param port integer?
function httpc.dns(server, port)
    local dns = require "skynet.dns"
    dns.server(server, port)
    ---@async
    resolve = function(name, timeout)
        local address, cause = dns.resolve(name, false, timeout)
        return address or error(("%s dns resolve failed: %s"):format(name, cause), 0)
    end
end

--- Sends a request, and returns the connection and what `read_body` makes of the reply.
---@async
---@return http.Transport, integer status, any body
local function exchange(read_body, method, host, target, received, header, content)
    local scheme, authority = host:match "^(%a+)://(.*)"
    scheme = scheme and scheme:lower() or "http"
    if scheme ~= "http" and scheme ~= "https" then
        error("Invalid protocol: " .. scheme, 3)
    end
    authority = (authority or host):gsub("/$", "")
    local transport = Transport.dial(authority, scheme == "https", httpc.timeout, resolve)

    ---@async
    local ok, status, body = pcall(function()
        message.write_request(transport.write, method, authority, target, header, content)
        local status, fields = message.read_reply_head(transport.input)
        local framing = reply.framing(status, fields, method)
        fields = reply.copy_header(fields, received)
        return status, read_body(transport.input, status, fields, framing)
    end)
    -- A timeout looks like the end of a body that has no length.
    if not ok or transport.timed_out then
        transport:fail(status)
    end
    transport:cancel_timeout()
    return transport, status, body
end

---@async
local function whole_body(input, _, header, framing)
    return reply.body(input, header, framing)
end

--- Raises when there is no complete reply. Redirects are returned, not followed.
---@async
---@param method string
---@param host string "name", "name:port", or either after "http://" or "https://"
---@param target string the path and the query
---@param received table? is given the reply's header
---@param header http.Header?
---@param content string?
---@return integer status, string body
function httpc.request(method, host, target, received, header, content)
    local transport, status, body =
        exchange(whole_body, method, host, target, received, header, content)
    transport:close()
    return status, body
end

--- As `request`, but returns once the head has come. Read the stream to its end, or close it.
---@async
---@param method string
---@param host string
---@param target string
---@param received table?
---@param header http.Header?
---@param content string?
---@return http.Stream
function httpc.request_stream(method, host, target, received, header, content)
    local transport, _, stream =
        exchange(reply.stream, method, host, target, received, header, content)
    ---@async
    stream._onclose = function() transport:close() end
    return stream
end

--- Takes what `request` takes after the method.
---@async
---@return integer status, string body
function httpc.get(...)
    return httpc.request("GET", ...)
end

--- Takes what `request` takes after the method.
---@async
---@return integer status
function httpc.head(...)
    return (httpc.request("HEAD", ...))
end

local ESCAPES = {}
for byte = 0, 255 do
    ESCAPES[string.char(byte)] = ("%%%02X"):format(byte)
end

---@async
---@param host string
---@param target string
---@param form table<string, string|number>
---@param received table?
---@return integer status, string body
function httpc.post(host, target, form, received)
    local fields = {}
    for name, value in pairs(form) do
        fields[#fields + 1] = string.gsub(name, "[^%w_]", ESCAPES)
            .. "="
            .. string.gsub(value, "[^%w_]", ESCAPES)
    end
    local header = { ["content-type"] = "application/x-www-form-urlencoded" }
    return httpc.request("POST", host, target, received, header, table.concat(fields, "&"))
end

return httpc
