--- Reads and writes HTTP/1.1 messages, for servers and clients alike. Anything that two parties
--- could frame differently is refused.
local syntax = require "skynet.http.syntax"

--- By lower-case name when read. A name that is repeated has a list.
---@alias http.Header table<string, any>

--- What the readers raise for a message that is malformed or too large.
---@class http.Refusal
---@field status integer what a server answers
---@field why string
local Refusal = {
    __tostring = function(refusal) return "bad HTTP message: " .. refusal.why end,
}

local FRAMING_FIELDS = { ["content-length"] = true, ["transfer-encoding"] = true }
local MAX_INTERIM_REPLIES = 16
local MAX_JOINED_BODY = 32 << 10

local message = {}

---@param status integer
---@param why string
local function refuse(status, why)
    error(setmetatable({ status = status, why = why }, Refusal))
end

--- Passes on the results of a `syntax` function, unless they are a refusal.
local function accepted(result, ...)
    if result == false then
        refuse(...)
    end
    return result, ...
end

--- The status for an error that is a refusal, else nil.
---@param err any
---@return integer?
function message.refusal_status(err)
    return getmetatable(err) == Refusal and err.status or nil
end

---@param size integer
---@param limit number
function message.check_size(size, limit)
    if size > limit then
        refuse(413, ("the body is longer than %s bytes"):format(limit))
    end
end

--- Takes the lines up to an empty one, and returns where they are.
---@async
---@param input http.Input
---@return string data, integer at
function message.read_lines(input)
    local seen = 0
    while true do
        local data, at = input.data, input.at
        local after = accepted(syntax.head_end(data, at, seen))
        if after then
            input.at = after
            return data, at
        end
        seen = input:buffered()
        input:fill(1)
    end
end

--- The value of a field that may be repeated only if it is the same each time.
---@param header http.Header
---@param name string
---@return string?
local function sole(header, name)
    local values = header[name]
    if type(values) ~= "table" then
        return values
    end
    for _, value in ipairs(values) do
        if value ~= values[1] then
            refuse(400, "conflicting values of " .. name)
        end
    end
    header[name] = values[1]
    return values[1]
end

--- How the body ends: after a count of bytes, after its last chunk, or nil if nothing says.
---@param header http.Header
---@return integer|"chunked"|nil
function message.framing(header)
    local length, coding = sole(header, "content-length"), header["transfer-encoding"]
    if type(coding) == "table" then
        refuse(400, "transfer-encoding is repeated")
    end
    coding = coding and coding:lower()
    if coding == "chunked" then
        return length and refuse(400, "both content-length and chunks") or coding
    elseif coding and coding ~= "identity" then
        refuse(501, "the transfer-encoding is not supported")
    elseif length and not length:find "^%d+$" then
        refuse(400, "content-length is not a number")
    end
    return length and (math.tointeger(tonumber(length)) or math.maxinteger)
end

---@async
---@param input http.Input
---@return string method, string target, http.Header header, integer version 10 or 11
function message.read_request_head(input)
    local data, at = message.read_lines(input)
    if input.at == at + 2 then -- some clients end the body before with an empty line
        data, at = message.read_lines(input)
    end
    local fields_at, method, target, version = accepted(syntax.request_line(data, at))
    local header = accepted(syntax.fields(data, fields_at))
    sole(header, "host")
    if version == 10 and header["transfer-encoding"] then
        refuse(400, "HTTP/1.0 has no transfer-encoding")
    end
    return method, target, header, version
end

--- Passes over interim replies, such as 100 Continue.
---@async
---@param input http.Input
---@return integer status, http.Header header
function message.read_reply_head(input)
    for _ = 0, MAX_INTERIM_REPLIES do
        local data, at = message.read_lines(input)
        local fields_at, status = accepted(syntax.status_line(data, at))
        local header = accepted(syntax.fields(data, fields_at))
        if status >= 200 or status == 101 then
            return status, header
        end
    end
    ---@diagnostic disable-next-line: missing-return
    refuse(400, "too many interim replies")
end

--- Returns the next chunk. After the last it returns nil, and adds to `header` the trailers that
--- it does not have.
---@async
---@param input http.Input
---@param header http.Header
---@param limit number of the body
---@param used integer bytes of it so far
---@return string?
function message.read_chunk(input, header, limit, used)
    local after, size = accepted(syntax.chunk_line(input.data, input.at))
    while not after do
        input:fill(1)
        after, size = accepted(syntax.chunk_line(input.data, input.at))
    end
    input.at = after
    if size == 0 then
        for name, value in pairs(accepted(syntax.fields(message.read_lines(input)))) do
            if header[name] == nil and not FRAMING_FIELDS[name] then
                header[name] = value
            end
        end
        return nil
    end
    message.check_size(used + size, limit)
    local chunk = input:take(size)
    if input:take(2) ~= "\r\n" then
        refuse(400, "a chunk is longer than it says")
    end
    return chunk
end

---@async
---@param input http.Input
---@param header http.Header
---@param framing integer|"chunked"
---@param limit number
---@return string
function message.read_body(input, header, framing, limit)
    if framing ~= "chunked" then
        message.check_size(framing --[[@as integer]], limit)
        return input:take(framing --[[@as integer]])
    end
    local chunks, size = {}, 0
    while true do
        local chunk = message.read_chunk(input, header, limit, size)
        if not chunk then
            return table.concat(chunks)
        end
        chunks[#chunks + 1] = chunk
        size = size + #chunk
    end
end

--- Writes a whole message: in one piece, unless copying the body would cost more than that saves.
---@async
---@param write http.Write
---@param first_line string
---@param fields string
---@param body string?
---@param is_coded boolean? the fields name a transfer-encoding, which `body` has
function message.write(write, first_line, fields, body, is_coded)
    local joined = body and #body <= MAX_JOINED_BODY and body or ""
    if body and not is_coded then
        write(first_line .. fields .. "content-length: " .. #body .. "\r\n\r\n" .. joined)
    else
        write(first_line .. fields .. "\r\n" .. joined)
    end
    if body and #body > #joined then
        write(body)
    end
end

---@async
---@param write http.Write
---@param method string
---@param host string
---@param target string
---@param header http.Header?
---@param body string?
function message.write_request(write, method, host, target, header, body)
    if not method:find "^[%w_-]+$" then
        error("the HTTP method is not a word", 0)
    elseif target:find "%c" then
        error("the URL holds CR, LF or another control character", 0)
    end
    if not body and method ~= "GET" and method ~= "HEAD" then
        body = ""
    end
    local fields, is_coded, _, has_host = syntax.format_fields(header, true)
    local first_lines = ("%s %s HTTP/1.1\r\n%s"):format(
        method,
        target == "" and "/" or target:gsub(" ", "%%20"),
        has_host and "" or syntax.format_fields { Host = host }
    )
    message.write(write, first_lines, fields, body, is_coded)
end

return message
