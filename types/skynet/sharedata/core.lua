---@meta skynet.sharedata.core
--- Snapshots, which are immutable packed values, and the node's catalog of them. For the runtime's
--- own modules. Nothing here yields.
local core = {}

--- A reference to a snapshot, let go by `close`, as a to-be-closed variable, or when collected.
---@class skynet.sharedata.View: userdata

---@alias skynet.sharedata.Space "sharedata"|"sharetable"|"transit"

---@param value table
---@param leaves_node? boolean refuse pointers
---@param takes_functions? boolean
---@return skynet.sharedata.View
function core.prepare(value, leaves_node, takes_functions) end

---@generic T: table|string
---@param value T
---@return T
function core.freeze(value) end

--- A plain, deep copy of the value, or of what the keys lead to in it.
---@param value any
---@param ... any keys
---@return any
function core.copy(value, ...) end

--- Part of a snapshot's bytes, small enough for a message.
---@param view skynet.sharedata.View
---@param offset integer from 0
---@param limit integer the receiving node's piece_limit()
---@return string bytes
---@return boolean is_last
function core.piece(view, offset, limit) end

--- The most bytes that this node takes in one piece.
---@return integer
function core.piece_limit() end

---@param pieces string[]
---@return skynet.sharedata.View
function core.assemble(pieces) end

---@param view skynet.sharedata.View
---@return string hex BLAKE2b of the bytes
function core.hash(view) end

--- Tells snapshots apart within the node.
---@param view skynet.sharedata.View
---@return integer
function core.serial(view) end

---@param view skynet.sharedata.View
---@return table
function core.root(view) end

--- Makes the tables read through one view stand for those at the same paths in another.
---@param from skynet.sharedata.View
---@param to skynet.sharedata.View
---@return boolean closed all have moved, so `from` is now closed
function core.move(from, to) end

---@param view skynet.sharedata.View
function core.close(view) end

--- Changes all the names at one instant, or raises and changes none.
---@param space skynet.sharedata.Space
---@param action "create"|"replace"|"publish"|"delete"
---@param names string[]
---@param views? skynet.sharedata.View[]
function core.change(space, action, names, views) end

--- The snapshots that the names have at one instant.
---@param space skynet.sharedata.Space
---@param names string[]
---@return (skynet.sharedata.View|false)[]
function core.fetch(space, names) end

---@param space skynet.sharedata.Space
---@return string ...
function core.names(space) end

---@return integer bytes of all the node's snapshots
function core.memory() end

return core
