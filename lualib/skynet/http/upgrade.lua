--- The opening handshake of a WebSocket (RFC 6455, section 4).
local crypt = require "skynet.crypt"
local message = require "skynet.http.message"
local syntax = require "skynet.http.syntax"

local upgrade = {}

---@param key string
---@return string
local function proof_of(key)
    return crypt.base64encode(crypt.sha1(key .. "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
end

--- The words of a field that is a comma-separated list, as a set.
---@param value string|string[]|nil
---@param fold (fun(word: string): string)?
---@return table<string, boolean>
local function words_of(value, fold)
    local words = {}
    local list = type(value) == "table" and table.concat(value, ",") or value or ""
    for word in string.gmatch(list --[[@as string]], "[^%s,]+") do
        words[fold and fold(word) or word] = true
    end
    return words
end

--- Returns the 101 reply to a request, or nil, a status and the reason for it.
---@param method string?
---@param header http.Header
---@param protocols string[] the subprotocols that the server speaks, best first
---@return string? reply, integer? status, string? why
function upgrade.answer(method, header, protocols)
    local key = header["sec-websocket-key"]
    if method and method ~= "GET" then
        return nil, 400, "a WebSocket opens with GET"
    elseif not words_of(header.upgrade, string.lower).websocket then
        return nil, 426, "Upgrade Required"
    elseif not header.host then
        return nil, 400, "Host is missing"
    elseif not words_of(header.connection, string.lower).upgrade then
        return nil, 400, "Connection does not list Upgrade"
    elseif type(key) ~= "string" or #key ~= 24 or not key:find "^[%w+/]+==$" then
        return nil, 400, "Sec-WebSocket-Key is not 16 bytes in base64"
    elseif header["sec-websocket-version"] ~= "13" then
        return nil, 400, "Sec-WebSocket-Version is not 13"
    end

    local offered, chosen = words_of(header["sec-websocket-protocol"]), nil
    for _, protocol in ipairs(protocols) do
        chosen = chosen or offered[protocol] and protocol or nil
    end
    if next(offered) and not chosen then
        return nil, 400, "Sec-WebSocket-Protocol lacks one of: " .. table.concat(protocols, ", ")
    end
    return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        .. syntax.format_fields {
            ["Sec-WebSocket-Accept"] = proof_of(key),
            ["Sec-WebSocket-Protocol"] = chosen,
        }
        .. "\r\n"
end

--- The client's side. Raises unless the server agrees.
---@async
---@param transport http.Transport
---@param target string
---@param extra http.Header?
function upgrade.request(transport, target, extra)
    local key = crypt.base64encode(crypt.randomkey() .. crypt.randomkey())
    local header = {
        Upgrade = "websocket",
        Connection = "Upgrade",
        ["Sec-WebSocket-Key"] = key,
        ["Sec-WebSocket-Version"] = 13,
    }
    for name, value in pairs(extra or {}) do
        assert(header[name] == nil, name .. " is set by the handshake")
        header[name] = value
    end
    message.write_request(transport.write, "GET", transport.authority, target, header)

    local status, answer = message.read_reply_head(transport.input)
    if status ~= 101 then
        error(("websocket handshake error: code[%d]"):format(status), 0)
    elseif
        not words_of(answer.upgrade, string.lower).websocket
        or not words_of(answer.connection, string.lower).upgrade
        or answer["sec-websocket-accept"] ~= proof_of(key)
    then
        error("websocket handshake error: Upgrade, Connection or Sec-WebSocket-Accept is wrong", 0)
    end
end

return upgrade
