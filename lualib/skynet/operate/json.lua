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

---@param text string
---@return string
local function encode_string(text)
    if not text:find '^[ !#-Z^-~]*$' then
        text = json.valid_text(text):gsub('[%c"\\]', escape):gsub("\xc2[\x80-\x9f]", escape)
    end
    return '"' .. text .. '"'
end

--- With no more digits than it takes to read back the same.
---@param number number
---@return string
local function encode_float(number)
    if number - number ~= 0 then
        return "null"
    end
    for digits = 15, 16 do
        local text = ("%." .. digits .. "g"):format(number)
        if tonumber(text) == number then
            return text
        end
    end
    return ("%.17g"):format(number)
end

---@param value table
---@return string
local function encode_table(value)
    local count, items, is_list = 0, {}, true
    for _ in pairs(value) do
        count = count + 1
        is_list = is_list and value[count] ~= nil
    end
    for key, item in pairs(value) do
        if is_list then
            items[key] = json.encode(item)
        else
            items[#items + 1] = encode_string(tostring(key)) .. ":" .. json.encode(item)
        end
    end
    if is_list then
        return "[" .. table.concat(items, ",") .. "]"
    end
    table.sort(items)
    return "{" .. table.concat(items, ",") .. "}"
end

local ENCODERS = {
    integer = tostring,
    float = encode_float,
    boolean = tostring,
    table = encode_table,
}

---@param value any
---@return string
function json.encode(value)
    local encode = ENCODERS[math.type(value) or type(value)]
    return encode and encode(value) or value == nil and "null" or encode_string(tostring(value))
end

return json
