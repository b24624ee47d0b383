---@meta skynet.datacenter
--- One tree of values for the whole mesh. A table that is returned is the caller's own copy.
local datacenter = {}

---@alias skynet.datacenter.Key string|number|boolean

--- The value at a path. It yields only while this node cannot tell whether its copy is up to date,
--- and raises after `node_timeout` of that.
---@async
---@param ... skynet.datacenter.Key
---@return any
function datacenter.get(...) end

--- The last known value at a path.
---@param ... skynet.datacenter.Key
---@return any
function datacenter.peek(...) end

--- The value at a path, once there is one. It raises if a write below the path comes first.
---@async
---@param ... skynet.datacenter.Key
---@return any
function datacenter.wait(...) end

--- Takes keys and then the value; nil deletes. Returns once every member has it.
---@async
---@param ... any
---@return any old
function datacenter.set(...) end

--- Sets the value at a path if what is there equals `expected`. Tables are compared by content.
---@async
---@param expected any
---@param new any
---@param ... skynet.datacenter.Key
---@return boolean done
---@return any found what was there
function datacenter.cas(expected, new, ...) end

--- Calls `fn` with the new value and its whole path for each change at or below a path, in order.
---@param fn fun(value: any, ...: skynet.datacenter.Key)
---@param ... skynet.datacenter.Key
---@return fun() cancel
function datacenter.watch(fn, ...) end

return datacenter
