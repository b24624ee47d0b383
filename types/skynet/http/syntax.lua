---@meta skynet.http.syntax
--- The readers return nothing when they need more bytes, and `false, status, why` to refuse.
local syntax = {}

---@param data string
---@param at integer
---@param seen integer bytes from `at` that are known to hold no empty line
---@return integer|false|nil after, any, any
function syntax.head_end(data, at, seen) end

---@param data string
---@param at integer
---@return integer|false after, any method, any target, integer version
function syntax.request_line(data, at) end

---@param data string
---@param at integer
---@return integer|false after, integer status, any
function syntax.status_line(data, at) end

---@param data string
---@param at integer
---@return http.Header|false header, any, any
function syntax.fields(data, at) end

---@param data string
---@param at integer
---@return integer|false|nil after, integer size, any
function syntax.chunk_line(data, at) end

--- Raises for a name or value that would split its line.
---@param header http.Header?
---@param sized boolean? the body's real length is known, so one in `header` is left out
---@return string lines, boolean has_coding, boolean has_length, boolean has_host
function syntax.format_fields(header, sized) end

---@param query string
---@return table<string, string|string[]>
function syntax.parse_query(query) end

---@param text string
---@return string
function syntax.unescape(text) end

---@param authority string
---@return string? host, integer|string|nil port_or_why
function syntax.split_authority(authority) end

---@return integer timeout centiseconds
---@return integer max_body
---@return integer max_websocket_message
function syntax.limits() end

return syntax
