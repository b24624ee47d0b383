--- The body of a reply to a client's request, read whole or piece by piece.
local message = require "skynet.http.message"
local sockethelper = require "http.sockethelper"
local syntax = require "skynet.http.syntax"

local _, MAX_BODY = syntax.limits()

local reply = {}

--- Returns the caller's table with the fields of `header` added, or with no table `header`.
---@param header http.Header
---@param received table?
---@return http.Header
function reply.copy_header(header, received)
    if not received then
        return header
    end
    for name, value in pairs(header) do
        received[name] = value
    end
    return received
end

---@param status integer
---@param header http.Header
---@param method string?
---@return integer|"chunked"|nil framing nil when the body ends with the connection
function reply.framing(status, header, method)
    if method == "HEAD" or status < 200 or status == 204 or status == 304 then
        return 0
    end
    return message.framing(header)
end

--- Returns a function that gives the next piece of the body, and nil after the last.
---@param input http.Input
---@param header http.Header
---@param framing integer|"chunked"|nil
---@return async fun(): string?
function reply.pieces(input, header, framing)
    ---@async
    return function()
        if framing == "chunked" then
            return message.read_chunk(input, header, MAX_BODY, 0)
        elseif framing == 0 then
            return nil
        elseif framing then
            local piece = input:some(framing --[[@as integer]])
            framing = framing - #piece
            return piece
        end
        local ok, piece = pcall(input.some, input, math.maxinteger)
        if not ok and piece ~= sockethelper.socket_error then
            error(piece, 0)
        end
        return ok and piece or nil
    end
end

---@async
---@param input http.Input
---@param header http.Header
---@param framing integer|"chunked"|nil
---@return string
function reply.body(input, header, framing)
    if framing then
        return message.read_body(input, header, framing, MAX_BODY)
    end
    local pieces, size = {}, 0
    for piece in reply.pieces(input, header, nil) do
        size = size + #piece
        message.check_size(size, MAX_BODY)
        pieces[#pieces + 1] = piece
    end
    return table.concat(pieces)
end

--- Call it, or loop over it, for the pieces of a body. The last piece is empty, so a loop runs at
--- least once.
---@class http.Stream
---@field status integer
---@field header http.Header
---@field connected boolean? true while there is more; nil after the end; false after a failure
---@field package next_piece (async fun(): string?)?
---@field _onclose (async fun(stream: http.Stream))?
---@overload fun(): string?, http.Stream
local Stream = {}
Stream.__index = Stream

---@async
function Stream:close()
    local onclose = self._onclose
    self._onclose, self.next_piece = nil, nil
    if onclose then
        onclose(self)
    end
end

---@async
---@return string? piece, http.Stream self
function Stream:padding()
    if not self.next_piece then
        return nil, self
    end
    local ok, piece = pcall(self.next_piece)
    if ok and piece then
        return piece, self
    end
    self:close()
    if not ok then
        self.connected = false
        error(message.refusal_status(piece) and tostring(piece) or piece, 0)
    end
    self.connected = nil
    return "", self
end

Stream.__call, Stream.__close = Stream.padding, Stream.close

---@param input http.Input
---@param status integer
---@param header http.Header
---@param framing integer|"chunked"|nil
---@return http.Stream
function reply.stream(input, status, header, framing)
    return setmetatable({
        status = status,
        header = header,
        connected = true,
        next_piece = reply.pieces(input, header, framing),
    }, Stream --[[@as table]])
end

return reply
