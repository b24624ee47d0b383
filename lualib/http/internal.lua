--- The helpers that programs' own copies of `httpd`, `httpc` and `websocket` are written on.
--- A `rest` argument or result is bytes that were read ahead.
local Input = require "skynet.http.input"
local message = require "skynet.http.message"
local reply = require "skynet.http.reply"
local syntax = require "skynet.http.syntax"

local _, MAX_BODY = syntax.limits()

local internal = {}

--- Turns the results of `pcall` into nil for a refused message, and raises any other error again.
local function unless_refused(ok, first, ...)
    if ok then
        return first, ...
    end
    return not message.refusal_status(first) and error(first, 0) or nil
end

--- Appends the lines of a head to `lines`. Returns nil for one that is refused.
---@async
---@param read http.Read
---@param lines string[]
---@param rest string
---@return string? rest
function internal.recvheader(read, lines, rest)
    local input = Input.new(read, rest)
    local data, at = unless_refused(pcall(message.read_lines, input))
    if not data then
        return nil
    end
    for line in data:sub(at, input.at - 3):gmatch "(.-)\r\n" do
        lines[#lines + 1] = line
    end
    return input:rest()
end

--- Adds the fields of `lines`, from number `first`, to `header`. Returns nil if one is malformed.
---@param lines string[]
---@param first integer
---@param header http.Header
---@return http.Header?
function internal.parseheader(lines, first, header)
    local fields = syntax.fields(table.concat(lines, "\r\n", first) .. "\r\n\r\n", 1)
    for name, value in pairs(fields or {}) do
        header[name] = value
    end
    return fields and header or nil
end

---@async
---@param read http.Read
---@param limit integer?
---@param header http.Header
---@param rest string
---@return string? body, http.Header header
function internal.recvchunkedbody(read, limit, header, rest)
    local input = Input.new(read, rest)
    return unless_refused(pcall(message.read_body, input, header, "chunked", limit or MAX_BODY)),
        header
end

--- Sends a request and reads the head of its reply.
---@async
---@param stream { read: http.Read, write: http.Write }
---@return integer status, string rest, http.Header header
function internal.request(stream, method, host, target, received, header, content)
    message.write_request(stream.write, method, host, target, header, content)
    local input = Input.new(stream.read)
    local status, fields = message.read_reply_head(input)
    return status, input:rest(), reply.copy_header(fields, received)
end

---@async
---@param stream { read: http.Read }
---@return string body
function internal.response(stream, status, rest, header)
    return reply.body(Input.new(stream.read, rest), header, reply.framing(status, header))
end

---@param stream { read: http.Read }
---@return http.Stream
function internal.response_stream(stream, status, rest, header)
    return reply.stream(Input.new(stream.read, rest), status, header, reply.framing(status, header))
end

return internal
