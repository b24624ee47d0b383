---@meta skynet.queue

---@class skynet
local skynet = require "skynet"

--- Makes a lock: a function that calls `f(...)` once it is this coroutine's turn. It is fair, and
--- reentrant for the coroutine that holds it.
---@return async fun(f: function, ...): ...
function skynet.queue() end

return skynet.queue
