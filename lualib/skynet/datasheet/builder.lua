--- Makes and changes what skynet.datasheet reads.
local sharedata = require "skynet.sharedata"
local skynet = require "skynet"

local builder = {}

local COMPILED = "skyharbor datasheet 1\n"

--- Turns a table into a string that `new` and `update` take in its place.
---@param sheet table
---@return string
function builder.compile(sheet)
    return COMPILED .. skynet.packstring(sheet)
end

---@param sheet table|string
---@return table
local function as_table(sheet)
    if type(sheet) ~= "string" then
        return sheet
    elseif sheet:sub(1, #COMPILED) ~= COMPILED then
        error("this datasheet was not compiled by skyharbor; compile it again", 3)
    end
    return (skynet.unpack(sheet:sub(#COMPILED + 1)))
end

---@async
---@param name string
---@param sheet table|string
function builder.new(name, sheet)
    sharedata.new("datasheet:" .. name, as_table(sheet))
end

---@async
---@param name string
---@param sheet table|string
function builder.update(name, sheet)
    sharedata.update("datasheet:" .. name, as_table(sheet))
end

return builder
