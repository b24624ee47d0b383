---@meta skynet.netpack
--- Frames with a two-byte length. A block is the program's to pass on or free.
---@class netpack
---@field filter fun(queue?: userdata, event: lightuserdata, size: integer): userdata, string?, ...
---@field pop fun(queue?: userdata): integer?, lightuserdata, integer
---@field clear fun(queue?: userdata)
---@field pack fun(data: string|lightuserdata, size?: integer): lightuserdata, integer
---@field tostring fun(block: lightuserdata, size: integer): string frees the block
local netpack = {}

return netpack
