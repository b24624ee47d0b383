--- Tables for a terminal.
local json = require "skynet.operate.json"
local skynet = require "skynet"

local tables = {}

--- Text that cannot move the cursor.
---@param value any
---@return string
function tables.plain(value)
    local text = tostring(value)
    return text:match "^[ -~]*$"
        or (json.valid_text(text):gsub("%c", "?"):gsub("\xc2[\x80-\x9f]", "?"))
end

--- Makes a format from units, each of which is followed by how many of it make the next.
---@return fun(value: number): string
local function scaled(...)
    local units = { ... }
    return function(value)
        local at = 1
        while units[at + 1] and math.abs(value) >= units[at + 1] do
            value, at = value / units[at + 1], at + 2
        end
        return (math.abs(value) < 100 and at > 1 and "%.1f%s" or "%.0f%s"):format(value, units[at])
    end
end

local microseconds = scaled(" us", 1000, " ms", 1000, " s", 60, " min", 60, " h", 24, " d")

--- How a column shows its values. All but addresses and text stand to the right.
---@type table<string, fun(value: any): string>
local FORMATS = {
    [""] = tables.plain,
    address = skynet.address,
    number = tables.plain,
    count = scaled("", 1000, "k", 1000, "M", 1000, "G"),
    bytes = scaled(" B", 1024, " KiB", 1024, " MiB", 1024, " GiB"),
    time = function(seconds)
        return microseconds(seconds * 1e6)
    end,
    share = function(share)
        return ("%.1f%%"):format(share * 100)
    end,
}

--- Columns are "HEADING:field" or "HEADING:field:format".
---@param rows table[]
---@param columns string[]
---@param count? integer of all rows, when a limit has left some out
---@return string
function tables.render(rows, columns, count)
    local lines = {}
    for at, column in ipairs(columns) do
        local heading, field, format = column:match "^([^:]*):([^:]*):?(.*)$"
        local cells, width = { heading }, #heading
        for i, row in ipairs(rows) do
            cells[i + 1] = row[field] == nil and "-" or FORMATS[format](row[field])
            width = math.max(width, utf8.len(cells[i + 1]) or 0)
        end
        local is_left, is_last = format == "" or format == "address", at == #columns
        for i, cell in ipairs(cells) do
            local gap = is_left and is_last and "" or (" "):rep(width - utf8.len(cell))
            local before = at == 1 and "" or lines[i] .. "  "
            lines[i] = is_left and before .. cell .. gap or before .. gap .. cell
        end
    end
    if count and count > #rows then
        lines[#lines + 1] = ("%d more; see --limit"):format(count - #rows)
    end
    return table.concat(lines, "\n") .. "\n"
end

return tables
