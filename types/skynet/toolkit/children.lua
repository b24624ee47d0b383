---@meta skynet.toolkit.children
--- The C half of `skynet.toolkit.process`, whose `dispatch` gets the events. Id 0 is the parent.
local children = {}

---@param words string[]
---@param environment string[] each "NAME=value"
---@param options skynet.toolkit.ProcessOptions
---@return integer pid
function children.spawn(words, environment, options) end

---@param pid integer
---@param name string
function children.signal(pid, name) end

---@param id integer
---@param bytes string
function children.write(id, bytes) end

function children.open_parent() end

function children.trap() end

return children
