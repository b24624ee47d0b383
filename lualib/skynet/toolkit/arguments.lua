--- A command's arguments.
local arguments = {}

local MOST_SECONDS = 1e6

--- Raised for a command line of the wrong shape, which is answered with the usage.
arguments.MISUSE = { status = 2 }

--- Ends the command with one line and status 2: it cannot be carried out as it was given.
---@param format string
---@return any never
function arguments.refuse(format, ...)
    error({ text = format:format(...), status = 2 })
end

--- Ends the command with one line and status 1: it was tried, and has failed.
---@param format string
---@return any never
function arguments.fail(format, ...)
    error({ text = format:format(...), status = 1 })
end

local function read_value(flag, kind, text)
    local number = tonumber(text or "")
    if not text then
        arguments.refuse("%s needs a value", flag)
    elseif kind == "text" then
        return text
    elseif kind == "count" then
        return number and number >= 1 and math.tointeger(number)
            or arguments.refuse("%s is %q; it must be a whole number above 0", flag, text)
    end
    return number and number >= 0 and number <= MOST_SECONDS and number
        or arguments.refuse("%s is %q; it must be seconds, from 0 to %d", flag, text, MOST_SECONDS)
end

---@class skynet.toolkit.Arguments
---@field [integer] string the plain words
---@field settings string[] the words of the form key=value, where `kinds.settings` is true
---@field [string] any each option that was given; a flag gives the number of times

--- Reads `--name`, `--name VALUE`, `--name=VALUE`, `-n` and `--`. A negative number is no option.
---@param words string[]
---@param kinds table<string, "flag"|"text"|"count"|"seconds"|true> by the option's long name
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
        flag = flag or not tonumber(word) and word:match "^%-.+"
        local name = flag and (flag:match "^%-%-(.+)" or (letters or {})[flag:sub(2)]) or ""
        if not flag then
            local is_setting = kinds.settings and word:find "^[%a_][%w_]*="
            table.insert(is_setting and parsed.settings or parsed, word)
        elseif type(kinds[name]) ~= "string" then
            arguments.refuse("there is no option %s", flag)
        elseif kinds[name] == "flag" and attached then
            arguments.refuse("%s takes no value", flag)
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
