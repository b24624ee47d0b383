---@meta skynet.harbor.core
local core = {}

--- Claims a global name, which works on this node at once. A claim that is lost is logged.
---@param name string
---@param handle? integer the calling service by default
function core.globalname(name, handle) end

--- Waits until a global name has an owner. A local name never waits, and gives nil if it has none.
---@async
---@param name string
---@return integer? handle
function core.queryname(name) end

---@class skynet.harbor.Node
---@field id integer
---@field address string
---@field incarnation integer differs in each life of a node
---@field up boolean false while this node's link to it is down
---@field link? table<string, integer|boolean> that link's statistics

--- The members of the mesh, in order of id.
---@return skynet.harbor.Node[]
function core.nodes() end

return core
