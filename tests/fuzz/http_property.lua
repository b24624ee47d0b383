local check_splitting = dofile "tests/fuzz/split_reading.lua"
local message = require "skynet.http.message"
local syntax = require "skynet.http.syntax"
local url = require "http.url"

local function messages(read_head)
    return function(input, record)
        while true do
            local first, header = read_head(input)
            local body = message.read_body(input, header, message.framing(header) or 0, 2000)
            -- Whatever is accepted can be written again.
            record(first, #syntax.format_fields(header), body)
        end
    end
end

local requests = messages(function(input)
    local method, target, header = message.read_request_head(input)
    return method .. target, header
end)
local replies = messages(message.read_reply_head)

return function(data)
    check_splitting(requests, data)
    check_splitting(replies, data)
    url.parse_query(select(2, url.parse(data)))
    syntax.split_authority(data)
    local name, value = data:match "^([^:]*):?(.*)"
    local ok, line = pcall(syntax.format_fields, { [name] = value })
    assert(not ok or line:find "^[^\r\n]+\r\n$", "a header was split")
end
