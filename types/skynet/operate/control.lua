---@meta skynet.operate.control
--- Both ends of the control socket.
local control = {}

--- Has requests come to this service as calls. Raises when there can be no socket.
function control.listen() end

---@return string folder of this user's sockets
function control.folder() end

---@param folder string
---@return table<integer, string> configs of the running nodes, by pid
function control.nodes(folder) end

--- Blocks the worker.
---@param path string
---@param request string
---@param seconds number
---@return boolean ok
---@return string reply packed values, or the cause
function control.exchange(path, request, seconds) end

return control
