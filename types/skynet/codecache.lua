---@meta skynet.codecache
--- The node's cache of compiled files.
---@class skynet.codecache
local codecache = {}

--- Forgets one file, by the path that it was loaded with, or all.
---@param path? string
function codecache.clear(path) end

--- Sets this service's mode, or gives it. EXIST reads the cache but adds nothing.
---@param mode? "ON"|"EXIST"|"OFF"
---@return string?
function codecache.mode(mode) end

return codecache
