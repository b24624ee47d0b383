--- Request targets and forms.
local syntax = require "skynet.http.syntax"

local url = {}

--- Splits at the first "?". The path is decoded, and the query is not.
---@param target string
---@return string path, string query
function url.parse(target)
    local mark = target:find("?", 1, true) or #target + 1
    return syntax.unescape(target:sub(1, mark - 1)), target:sub(mark + 1)
end

--- Decodes `a=1&b=2`. A name that is repeated gets a list, and one with no "=" is left out.
---@param query string
---@return table<string, string|string[]>
function url.parse_query(query)
    return syntax.parse_query(query)
end

return url
