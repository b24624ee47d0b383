---@meta skynet.multicast.core
--- The C half of skynet.multicast.
local core = {}

--- By channel: the dispatch function, its first argument, and the unpack function if there is one.
---@type table<integer, [function, any, function?]>
core.subscriptions = {}

---@return integer channel
function core.create() end

---@param channel integer
---@param ... any
function core.publish(channel, ...) end

---@param channel integer
---@param bytes string|lightuserdata a pointer is taken over
---@param size? integer
function core.publish_packed(channel, bytes, size) end

---@param channel integer
function core.delete(channel) end

--- Waits only while the channel's home does not know of this node.
---@async
---@param channel integer
function core.subscribe(channel) end

---@param channel integer
function core.unsubscribe(channel) end

return core
