--- A buffer over a read function, so that parsers can look ahead and leave the rest.

--- Returns exactly `size` bytes, or with no size whatever has come. Raises at the end. A `prompt`
--- is what the peer waits for before it sends more: a function that can write does so first.
---@alias http.Read async fun(size: integer?, prompt: string?): string

--- With `is_paced`, more is to come, and a function that can waits for a peer that is far behind.
---@alias http.Write async fun(bytes: string, is_paced: boolean?)

---@class http.Input
---@field read http.Read
---@field data string
---@field at integer the first byte of `data` that has not been used
local input = {}
input.__index = input

-- Few bytes are asked for with no size, which also brings whatever follows them.
local FEW_BYTES = 1024

---@param read http.Read
---@param data string? bytes that were read before
---@return http.Input
function input.new(read, data)
    return setmetatable({ read = read, data = data or "", at = 1 }, input)
end

---@async
---@param read http.Read
---@param missing integer
---@param prompt string?
---@return string
local function read_piece(read, missing, prompt)
    return read(missing > FEW_BYTES and missing or nil, prompt)
        or error("the connection is closed", 0)
end

--- Adds at least `missing` bytes to the unused ones, which move to the start of `data`.
---@async
---@param missing integer
---@param prompt string?
function input:fill(missing, prompt)
    local piece, data, at = read_piece(self.read, missing, prompt), self.data, self.at
    local unused = at == 1 and data or data:sub(at)
    if #piece >= missing then
        self.data = unused .. piece
    else
        local pieces = { unused, piece }
        while #piece < missing do
            missing = missing - #piece
            piece = read_piece(self.read, missing)
            pieces[#pieces + 1] = piece
        end
        self.data = table.concat(pieces)
    end
    self.at = 1
end

---@return integer
function input:buffered()
    return #self.data - self.at + 1
end

--- Returns the unused bytes, and forgets them.
---@return string
function input:rest()
    local data, at = self.data, self.at
    self.data, self.at = "", 1
    return at == 1 and data or data:sub(at)
end

--- Returns exactly `size` bytes.
---@async
---@param size integer
---@return string
function input:take(size)
    local missing = size - self:buffered()
    if missing > 0 then
        self:fill(missing)
    end
    if size == self:buffered() then
        return self:rest()
    end
    local at = self.at
    self.at = at + size
    return self.data:sub(at, at + size - 1)
end

--- Returns at least one byte, and at most `most`.
---@async
---@param most integer
---@return string
function input:some(most)
    if self:buffered() == 0 then
        self:fill(1)
    end
    return self:take(math.min(most, self:buffered()))
end

--- Returns a read function that gives the unused bytes first.
---@return http.Read
function input:reader()
    ---@async
    return function(size, prompt)
        if size then
            return self:take(size)
        end
        return self.at > #self.data and read_piece(self.read, 1, prompt) or self:rest()
    end
end

return input
