---@meta skynet.sharedata.follow
--- The reading half of skynet.sharedata. Nothing here yields.
local follow = {}

---@param name string
---@return table
function follow.query(name) end

--- Whether a change to a name that this service has queried is waiting in its mailbox.
---@return boolean
function follow.is_behind() end

return follow
