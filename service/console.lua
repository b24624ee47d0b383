--- Launches a service for each line of standard input: `NAME ARGUMENTS`, or `snax NAME ARGUMENTS`.
local skynet = require "skynet"
local socket = require "skynet.socket"

---@async
local function launch(line)
    local words = {}
    for word in line:gsub("^\u{FEFF}", ""):gmatch "%S+" do
        words[#words + 1] = word
    end
    if words[1] == "snax" then
        require("skynet.snax").newservice(table.unpack(words, 2))
    elseif words[1] then
        skynet.newservice(table.unpack(words))
    end
end

---@async
local function read_commands()
    local stdin = assert(socket.stdin())
    repeat
        local line, unfinished = socket.readline(stdin)
        local ok, reason = pcall(launch, line or unfinished)
        if not ok then
            skynet.error("console:", reason)
        end
    until not line
    socket.close(stdin)
end

skynet.start(function()
    skynet.fork(read_commands)
end)
