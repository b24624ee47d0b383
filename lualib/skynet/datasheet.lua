--- Datasheets are sharedata, under names of their own.
local sharedata = require "skynet.sharedata"

local datasheet = {}

---@param name string
---@return table sheet read-only; it follows updates
function datasheet.query(name)
    return sharedata.query("datasheet:" .. name)
end

return datasheet
