---@meta skynet.singleton.core
local core = {}

--- The lease of this node's present membership. A node that rejoins has another.
---@return lightuserdata
function core.lease() end

---@param lease lightuserdata
---@return number centiseconds 0 once it has lapsed, and `math.huge` if it never will
function core.time_left(lease) end

--- Starts a service that gets no message once `lease` has lapsed. Sets `instance.handle` at once,
--- and returns when the service has started. Raises when it does not.
---@async
---@param line string
---@param lease lightuserdata
---@param instance { handle: integer }
function core.launch(line, lease, instance) end

return core
