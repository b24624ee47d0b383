--- Lua values as JSON. Keys are sorted, and a byte that is not UTF-8 becomes U+FFFD.
local json = {}

---@param character string
local function escape(character)
    return ("\\u%04x"):format(utf8.codepoint(character))
end

---@param text string
---@return string text with U+FFFD for each byte that is not UTF-8
function json.valid_text(text)
    local pieces, at = {}, 1
    repeat
        local _, bad = utf8.len(text, at)
        pieces[#pieces + 1], at = text:sub(at, bad and bad - 1), bad and bad + 1 or at
    until not bad
    return table.concat(pieces, "\u{fffd}")
end

---@param value any
---@return string
function json.encode(value)
    if type(value) == "number" then
        local is_finite = value - value == 0
        return math.type(value) == "integer" and tostring(value)
            or is_finite and ("%.14g"):format(value)
            or "null"
    elseif type(value) == "boolean" or value == nil then
        return value == nil and "null" or tostring(value)
    elseif type(value) ~= "table" then
        return '"'
            .. json.valid_text(tostring(value))
                :gsub('[%c"\\]', escape)
                :gsub("\xc2[\x80-\x9f]", escape)
            .. '"'
    end
    local count, parts = 0, {}
    for _ in pairs(value) do
        count = count + 1
    end
    local is_list = count == #value
    for key, item in pairs(value) do
        is_list = is_list and math.type(key) == "integer" and key >= 1 and key <= count
        parts[#parts + 1] = { key, json.encode(item) }
    end
    table.sort(parts, function(a, b)
        return is_list and a[1] < b[1] or not is_list and tostring(a[1]) < tostring(b[1])
    end)
    for i, part in ipairs(parts) do
        parts[i] = is_list and part[2] or json.encode(tostring(part[1])) .. ":" .. part[2]
    end
    return (is_list and "[%s]" or "{%s}"):format(table.concat(parts, ","))
end

return json
