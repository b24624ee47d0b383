--- Makes snapshots of tables, source text and files, for sharedata and sharetable.
local core = require "skynet.sharedata.core"

local source = {}

local SMALLEST_GARBAGE_KIB = 256

--- Reads past the code cache, for the point of loading data again is that the file has changed.
---@param path string
---@return string
local function read_file(path)
    local file <close>, open_error = io.open(path, "rb")
    if not file then
        error("cannot open " .. open_error, 0)
    end
    local text, read_error = file:read "a"
    return text or error(("cannot read %s: %s"):format(path, read_error), 0)
end

---@async
---@param name string
---@param text string Lua source, or "@" and a path
---@param must_return boolean otherwise the chunk's globals will do
---@return table
local function evaluate(name, text, must_return, ...)
    local chunk_name = "=" .. name
    if text:sub(1, 1) == "@" then
        chunk_name, text = text, read_file(text:sub(2))
    end
    if text:find "^\xEF\xBB\xBF" then
        text = text:sub(4)
    end
    if text:find "^#" then
        text = "--" .. text
    end
    local globals = setmetatable({}, { __index = _G })
    local chunk, syntax_error = load(text, chunk_name, "bt", globals)
    if not chunk then
        error(syntax_error, 0)
    end
    local result = chunk(...)
    if type(result) == "table" then
        return result
    elseif must_return then
        error(("%s must return a table, not %s"):format(chunk_name:sub(2), type(result)), 0)
    end
    return setmetatable(globals, nil)
end

---@class skynet.sharedata.Rules
---@field must_return? boolean a chunk's globals are not its value
---@field leaves_node? boolean
---@field takes_functions? boolean

---@async
---@param rules skynet.sharedata.Rules
---@param name string
---@param value table|string|nil
---@param ... any arguments for a chunk
---@return skynet.sharedata.View
function source.prepare(rules, name, value, ...)
    if value == nil or type(value) == "table" then
        return core.prepare(value or {}, rules.leaves_node, rules.takes_functions)
    elseif type(value) ~= "string" then
        error(("shared data '%s' must be a table, source text or '@file', not a %s")
            :format(name, type(value)), 0)
    end
    local before = collectgarbage "count"
    local view = source.prepare(rules, name, evaluate(name, value, rules.must_return, ...))
    -- A service that loads data and then idles would keep a private copy of it as garbage.
    if collectgarbage "count" > 2 * before + SMALLEST_GARBAGE_KIB then
        collectgarbage()
    end
    return view
end

--- Names are strings, and a number stands for its digits.
---@param name string|number
---@return string
function source.name(name)
    if type(name) ~= "string" and type(name) ~= "number" then
        error(("the name of shared data must be a string, not %s"):format(type(name)), 3)
    end
    return tostring(name)
end

return source
