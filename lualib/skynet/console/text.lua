--- The console's text: command lines in, and results out.
local text = {}

---@param line string
---@return string[]
function text.words(line)
    local words = {}
    for word in line:gmatch "%S+" do
        words[#words + 1] = word
    end
    return words
end

--- Joins the items of `map`, in the order of their keys as text.
---@param map table
---@param between string after each key
---@param show fun(value: any): string
---@param separator string
---@return string
local function join(map, between, show, separator)
    local keys, texts = {}, {}
    for key in pairs(map) do
        keys[#keys + 1], texts[key] = key, tostring(key)
    end
    table.sort(keys, function(a, b) return texts[a] < texts[b] end)
    for i, key in ipairs(keys) do
        keys[i] = texts[key] .. between .. show(map[key])
    end
    return table.concat(keys, separator)
end

local function show_row(value)
    return type(value) == "table" and join(value, ":", tostring, "\t") or tostring(value)
end

--- Keeps what services hold, which may be players' text, from steering a terminal or from passing
--- for the end of the answer.
---@param lines string
---@return string
function text.harmless(lines)
    local function escape(bytes)
        return (bytes:gsub(".", function(byte) return ("\\x%02x"):format(byte:byte()) end))
    end
    lines = lines:gsub("\r\n", "\n"):gsub("[\0-\8\11-\31\127]", escape)
    lines = ("\n" .. lines):gsub("\194[\128-\159]", escape):gsub("\n<CMD ", "\n <CMD ")
    return lines:sub(2)
end

--- A table is a line for each item, and a table in that is `key:value` between tabs.
---@param result any
---@return string lines each with its line feed
function text.show(result)
    if result == nil or type(result) == "table" and next(result) == nil then
        return ""
    end
    local lines = type(result) == "table" and join(result, "\t", show_row, "\n") or tostring(result)
    return text.harmless(lines) .. "\n"
end

return text
