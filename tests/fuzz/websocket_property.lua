local check_splitting = dofile "tests/fuzz/split_reading.lua"
local frame = require "skynet.http.frame"
local frames = require "skynet.http.frames"

local LIMIT = 300

local function read_messages(input, record)
    local receive = frames.reader(input, LIMIT)
    repeat
        local kind, payload = receive()
        assert(#payload <= LIMIT)
        record(tostring(kind), payload)
    until not kind
end

return function(data)
    check_splitting(read_messages, data)
    assert(select(3, frame.decode(frame.encode(2, data, #data * 0x01030507), 1, #data)) == data)
end
