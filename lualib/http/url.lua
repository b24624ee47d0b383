--- Request targets and forms.
local unescape = require("skynet.http.syntax").unescape

local url = {}

--- Splits at the first "?". The path is decoded, and the query is not.
---@param target string
---@return string path, string query
function url.parse(target)
    local mark = target:find("?", 1, true) or #target + 1
    return unescape(target:sub(1, mark - 1)), target:sub(mark + 1)
end

--- Decodes `a=1&b=2`. A name that is repeated gets a list, and one with no "=" is left out.
---@param query string
---@return table<string, string|string[]>
function url.parse_query(query)
    local form = {}
    for pair in query:gmatch "[^&]+" do
        local equals = pair:find("=", 1, true)
        if equals then
            local name, value = unescape(pair:sub(1, equals - 1)), unescape(pair:sub(equals + 1))
            local before = form[name]
            if type(before) == "table" then
                before[#before + 1] = value
            else
                form[name] = before and { before, value } or value
            end
        end
    end
    return form
end

return url
