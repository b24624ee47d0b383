---@meta skynet.toolkit.inspect
--- Configs other than the node's own, and the keys that the runtime declares.
local inspect = {}

---@class skynet.toolkit.Config
---@field path string
---@field folder string
---@field good boolean whether a node would accept it
---@field problems { level: "error"|"warning", text: string }[]
---@field values table<string, string> without the defaults that are constant
---@field origins table<string, string> the "file:line" of each

---@param path string
---@param ... string each "key=value"
---@return skynet.toolkit.Config
function inspect.config(path, ...) end

--- The globals of a file in the config language.
---@param path string
---@return table? globals
---@return string? error
function inspect.table(path) end

--- Why `cluster.reload` would refuse these nodes.
---@param nodes table
---@return string? problem
function inspect.listing_problem(nodes) end

--- The secrets in the text, or else in the file, as a node reads them.
---@param text string?
---@param path string?
---@return string[]? keys
---@return string? error
function inspect.secrets(text, path) end

---@return { name: string, kind: string, default: string?, help: string }[]
function inspect.keys() end

return inspect
