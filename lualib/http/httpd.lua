--- The server's side of HTTP/1.1, over read and write functions.
local Input = require "skynet.http.input"
local message = require "skynet.http.message"
local patience = require "skynet.http.patience"
local status_lines = require "skynet.http.status_lines"
local syntax = require "skynet.http.syntax"

local _, MAX_BODY = syntax.limits()

local httpd = {}

--- What came after a request, kept for the next one that is read through the same function.
---@type table<http.Read, http.Input>
local pipelined = setmetatable({}, { __mode = "k" })

--- Answers `Expect: 100-continue`, unless the body would be refused.
---@async
---@param input http.Input
local function invite_body(input, expectation, framing, limit)
    if tostring(expectation):lower() == "100-continue" then
        message.check_size(framing == "chunked" and 0 or framing, limit)
        input:fill(1, status_lines[100] .. "\r\n")
    end
end

---@async
---@param read http.Read
---@param limit number?
local function read_request(read, limit)
    local input = pipelined[read] or Input.new(read)
    pipelined[read] = nil
    limit = limit or MAX_BODY
    local method, target, header, version = message.read_request_head(input)
    local framing, body = message.framing(header) or 0, ""
    if framing ~= 0 then
        if header.expect and version == 11 and input:buffered() == 0 then
            invite_body(input, header.expect, framing, limit)
        end
        body = message.read_body(input, header, framing, limit)
    end
    if input:buffered() > 0 then
        pipelined[read] = input
    end
    return target, method, header, body
end

--- Returns 200 and the request; or only the status with which to refuse it and close; or nil and
--- the error when the connection failed.
---@async
---@param read http.Read
---@param body_limit integer? bytes; the default is `http_max_body`
---@return integer? status, any target_or_error, string? method, http.Header? header, string? body
function httpd.read_request(read, body_limit)
    local ok, target, method, header, body = patience.pcall(read_request, read, body_limit)
    if ok then
        return 200, target, method, header, body
    end
    local status = message.refusal_status(target)
    if status then
        return status
    end
    return nil, target
end

---@async
---@param write http.Write
---@param next_piece async fun(): string?
local function write_chunks(write, next_piece)
    local piece = next_piece()
    while piece do
        if piece ~= "" then
            write(("%x\r\n"):format(#piece) .. piece .. "\r\n", true)
        end
        piece = next_piece()
    end
    write "0\r\n\r\n"
end

---@async
local function write_response(write, status, body, header)
    local fields, is_coded, has_length = syntax.format_fields(header, body ~= nil)
    if type(body) == "function" then
        local coding = is_coded and "" or "transfer-encoding: chunked\r\n"
        write(status_lines[status] .. fields .. coding .. "\r\n")
        return write_chunks(write, body)
    elseif body ~= nil and type(body) ~= "string" then
        error(("a reply's body is a string, a function or nil, not a %s"):format(type(body)), 0)
    end
    -- A success with no body is left open-ended, since programs go on to write one by hand.
    if not body and tonumber(status) >= 300 and status ~= 304 and not has_length then
        body = ""
    end
    message.write(write, status_lines[status], fields, body, is_coded)
end

--- Nothing is written when a header is refused.
---@async
---@param write http.Write
---@param status integer
---@param body string|(async fun(): string?)|nil a function gives chunks, then nil
---@param header http.Header? a value that is a list is written once for each item
---@return boolean ok, any err
function httpd.write_response(write, status, body, header)
    return pcall(write_response, write, status, body, header)
end

return httpd
