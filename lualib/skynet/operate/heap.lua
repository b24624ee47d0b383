--- The largest tables of this service. A table's size is an estimate, and includes what was first
--- reached through it; a variable's table counts for itself, under the variable's name.
local walk = require "skynet.operate.walk"

local TABLE_BYTES, ITEM_BYTES, FIELD_BYTES, STRING_BYTES, FUNCTION_BYTES = 56, 16, 32, 25, 64
local REMEMBERED = 1000

--- The last look's figures, by path.
---@type table<string, { bytes: integer, entries: integer }>?
local earlier

---@param holder function|thread
---@param how string
---@param key any
---@return string
local function file_of(holder, how, key)
    local info = how == "local" and debug.getinfo(holder --[[@as thread]], key[1], "S")
        or debug.getinfo(holder --[[@as function]], "S")
    return info.source:match "[^/@=]*$":sub(1, 60)
end

---@param key any
---@return string
local function step_to(key)
    if type(key) == "string" then
        return key:find "^[%a_][%w_]*$" and "." .. key:sub(1, 40) or ("[%q]"):format(key:sub(1, 40))
    end
    return ("[%s]"):format((type(key) == "number" or type(key) == "boolean") and key or type(key))
end

---@param limit integer
---@return { tables: table[], is_first: boolean }
return function(limit)
    -- Each table has a number, in the order found, which indexes the rest.
    local numbers, parents, keys, bytes, entries, count = {}, {}, {}, {}, {}, 0
    local long_strings = {}

    local function add_table(value, parent, key)
        count = count + 1
        numbers[value], parents[count], keys[count] = count, parent, key
        bytes[count], entries[count] = TABLE_BYTES, 0
    end

    local function weight_of(value)
        if type(value) == "function" then
            return FUNCTION_BYTES
        elseif type(value) ~= "string" or long_strings[value] then
            return 0
        end
        long_strings[value] = #value > 40 or nil
        return STRING_BYTES + #value
    end

    add_table(_G, false, "_G")
    add_table(package.loaded, false, "package.loaded")
    walk(function(holder, how, key, value, name)
        local parent = numbers[holder]
        if parent and how == "field" then
            entries[parent] = entries[parent] + 1
            bytes[parent] = bytes[parent]
                + weight_of(value)
                + (key == entries[parent] and ITEM_BYTES or FIELD_BYTES)
        end
        if type(value) ~= "table" or numbers[value] then
            return
        elseif parent then
            add_table(value, parent, how == "field" and step_to(key) or ("(%s)"):format(how))
        else
            add_table(
                value,
                false,
                name and ("%s: %s"):format(file_of(holder, how, key), name) or "(runtime)"
            )
        end
    end, { earlier })

    local largest_child = {}
    for number = count, 1, -1 do
        local parent = parents[number]
        if parent then
            bytes[parent] = bytes[parent] + bytes[number]
            largest_child[parent] = math.max(largest_child[parent] or 0, bytes[number])
        end
    end
    -- A table that is little more than the way to a large one is left out.
    local notable = {}
    for number = 1, count do
        if bytes[number] >= 512 and (largest_child[number] or 0) < bytes[number] * 0.8 then
            notable[#notable + 1] = number
        end
    end
    table.sort(notable, function(a, b)
        return bytes[a] > bytes[b]
    end)

    local function path_of(number, steps)
        if steps == 12 then
            return "..."
        end
        return (parents[number] and path_of(parents[number], steps + 1) or "") .. keys[number]
    end
    local tables, now = {}, {}
    for i = 1, math.min(#notable, math.max(limit, REMEMBERED)) do
        local row = {
            path = path_of(notable[i], 0),
            bytes = bytes[notable[i]],
            entries = entries[notable[i]],
        }
        local before = earlier and (earlier[row.path] or { bytes = 0, entries = 0 })
        if before then
            row.bytes_growth, row.entries_growth =
                row.bytes - before.bytes, row.entries - before.entries
        end
        now[row.path], tables[i] = now[row.path] or row, i <= limit and row or nil
    end
    local is_first = not earlier
    earlier = now
    return { tables = tables, is_first = is_first }
end
