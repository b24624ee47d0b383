---@meta skynet.http.frame
local frame = {}

--- Returns a frame; or nil and the least number of bytes missing; or false, a close code and why.
---@param data string
---@param at integer
---@param limit integer
---@return integer|false|nil after, integer opcode, string payload, boolean final
function frame.decode(data, at, limit) end

---@param opcode integer
---@param payload string?
---@param mask integer|boolean|nil true for a random one
---@return string
function frame.encode(opcode, payload, mask) end

return frame
