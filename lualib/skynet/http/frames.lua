--- Joins a WebSocket's frames into messages.
local frame = require "skynet.http.frame"

local frames = {
    ---@type table<string, integer>
    OPCODES = { text = 1, binary = 2, close = 8, ping = 9, pong = 10 },
}

local KINDS = { [0] = "continuation" }
for kind, opcode in pairs(frames.OPCODES) do
    KINDS[opcode] = kind
end

local PROTOCOL_ERROR = 1002

--- Returns a function that gives the kind and the payload of the next message or control frame.
--- When the peer breaks a rule, it gives false, the reason and a close code.
---@param input http.Input
---@param limit integer bytes in a message
---@return async fun(): string|false, string, integer?
function frames.reader(input, limit)
    local parts, first_kind, room = nil, nil, limit

    ---@async
    return function()
        while true do
            local after, opcode, payload, final = frame.decode(input.data, input.at, room)
            while after == nil do
                input:fill(opcode)
                after, opcode, payload, final = frame.decode(input.data, input.at, room)
            end
            if not after then
                return false, payload, opcode
            end
            input.at = after
            if after > #input.data then -- an idle connection does not keep its last message
                input.data, input.at = "", 1
            end

            local kind = KINDS[opcode]
            if kind == "close" and #payload == 1 then
                return false, "a close frame has half a code", PROTOCOL_ERROR
            elseif opcode >= frames.OPCODES.close then
                return kind, payload
            elseif (kind == "continuation") ~= (parts ~= nil) then
                return false, "a message's frames are out of order", PROTOCOL_ERROR
            elseif final and not parts then
                return kind, payload
            end

            if not parts then
                parts, first_kind = {}, kind
            end
            if payload ~= "" then
                parts[#parts + 1], room = payload, room - #payload
            end
            if final then
                payload, parts, room = table.concat(parts), nil, limit
                return first_kind --[[@as string]], payload
            end
        end
    end
end

return frames
