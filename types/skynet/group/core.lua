---@meta skynet.group.core
local core = {}

--- The members' handles, rising, in a new table.
---@param name string
---@return integer[]
function core.members(name) end

--- With a key, the member that every node picks for it. Without, each member in turn.
---@param name string
---@param key? string|integer
---@return integer? handle nil when the group is empty
function core.pick(name, key) end

--- The group's space in the directory. Raises for a bad name.
---@param name string
---@return string
function core.space(name) end

return core
