--- A command's arguments.
local arguments = {}

--- Raises an error that is the user's to mend, and is shown as one line.
---@param format string
function arguments.refuse(format, ...)
    error({ refusal = format:format(...) })
end

local function read_value(flag, kind, text)
    if not text then
        arguments.refuse("%s needs a value", flag)
    elseif kind == "text" then
        return text
    end
    local number = tonumber(text)
    if kind == "count" then
        number = math.tointeger(number)
    end
    if not number or number <= 0 then
        arguments.refuse("%s is %q; it must be a %s above 0", flag, text,
            kind == "count" and "whole number" or "number")
    end
    return number
end

---@class skynet.toolkit.Arguments
---@field [integer] string the plain words
---@field settings string[] the words of the form key=value
---@field [string] any each option that was given; a flag gives the number of times

--- Reads `--name`, `--name VALUE`, `--name=VALUE`, `-n` and `--`.
---@param words string[]
---@param kinds table<string, "flag"|"text"|"count"|"seconds"> by the option's long name
---@param letters? table<string, string> the long name for each short one
---@return skynet.toolkit.Arguments
function arguments.parse(words, kinds, letters)
    local at = 1
    local parsed = { settings = {} } ---@type skynet.toolkit.Arguments
    while words[at] and words[at] ~= "--" do
        local word = words[at]
        local flag, attached = word:match "^(%-%-[^=]+)=(.*)$"
        if not flag then
            flag, attached = word:match "^(%-%a)(%d+)$"
        end
        flag = flag or word:match "^%-.+"
        local name = flag and (flag:match "^%-%-(.+)" or (letters or {})[flag:sub(2)])
        if not flag then
            table.insert(word:find "^[%a_][%w_]*=" and parsed.settings or parsed, word)
        elseif not kinds[name] then
            arguments.refuse("there is no option %s", flag)
        elseif kinds[name] == "flag" then
            parsed[name] = (parsed[name] or 0) + 1
        else
            at = attached and at or at + 1
            parsed[name] = read_value(flag, kinds[name], attached or words[at])
        end
        at = at + 1
    end
    return table.move(words, at + 1, #words, #parsed + 1, parsed)
end

return arguments
