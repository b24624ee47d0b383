---@meta skynet.stm
--- Bytes that one service replaces and others on its node poll. Nothing here yields.
local stm = {}

--- Calling it replaces the bytes, with the same arguments as `stm.new`.
---@class skynet.stm.Writer
---@overload fun(bytes: string|lightuserdata, size?: integer)

--- Calling it returns false if nothing has changed, and otherwise true and the results of
--- `decode(pointer, size, extra)`.
---@class skynet.stm.Reader
---@overload fun(decode: function, extra?: any): boolean, ...

---@param bytes string|lightuserdata a pointer, as from skynet.pack, is taken over
---@param size? integer for a pointer
---@return skynet.stm.Writer
function stm.new(bytes, size) end

--- A ticket to send to the service that will read.
---@param holder skynet.stm.Writer|skynet.stm.Reader
---@return lightuserdata
function stm.copy(holder) end

---@param ticket lightuserdata
---@return skynet.stm.Reader
function stm.newcopy(ticket) end

return stm
