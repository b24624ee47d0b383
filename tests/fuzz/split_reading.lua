-- Checks that a parser gives the same results whether its input comes whole or byte by byte.
local Input = require "skynet.http.input"
local message = require "skynet.http.message"

local END_OF_INPUT = {}

local function transcript(parse, data, step)
    local at, lines = 1, {}
    local input = Input.new(function(size)
        assert(at + (size or 1) - 1 <= #data, END_OF_INPUT)
        local piece = data:sub(at, at + (size or step) - 1)
        at = at + #piece
        return piece
    end)
    local ok, err = pcall(parse, input, function(...)
        lines[#lines + 1] = table.concat({ ... }, "|")
    end)
    local ended = ok or err == END_OF_INPUT
    local ending = ended and "end" or message.refusal_status(err) or error(err)
    return table.concat(lines, "\n") .. ending
end

return function(parse, data)
    assert(transcript(parse, data, 1) == transcript(parse, data, #data), "splitting changed it")
end
