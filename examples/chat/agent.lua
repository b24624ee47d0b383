--- One client of a gateway. It reads lines from the socket, and writes what the room says.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local socket = require "skynet.socket"

local client = assert(math.tointeger(tonumber((...))))
local this_node = skynet.getenv "chat_node"
local LONGEST_LINE = 4096

local nickname
local room_name = "hall"
---@type integer? a handle on the rooms node; nil while that is away
local room

local function tell(line)
    socket.write(client, line .. "\n")
end

--- Control characters are dropped, so that nobody can drive another's terminal.
---@async
---@return string? line nil once the client has gone
local function read_line()
    local line = socket.readline(client)
    return line and (line:gsub("%c", ""):gsub("\xc2[\x80-\x9f]", "")) or nil
end

---@async
---@return integer room
local function enter()
    local entered, others = cluster.call("rooms", "@lobby", "join", room_name, nickname, this_node,
        skynet.self())
    room = entered
    local company = #others > 0 and "with " .. table.concat(others, ", ") or "alone"
    tell(("* you are in %s, %s"):format(room_name, company))
    return entered
end

local command = {}

---@async
function command.join(name)
    if not name:match "^[%w_-]+$" then
        return tell "* a room's name is one word"
    end
    if room then
        cluster.send("rooms", room, "leave", this_node, skynet.self())
    end
    room_name, room = name, nil
    enter()
end

---@async
function command.who()
    tell("* here: " .. table.concat(cluster.call("rooms", room or enter(), "who"), ", "))
end

---@async
local function obey(line)
    local name, argument = line:match "^/(%S*)%s*(.*)"
    if command[name] then
        command[name](argument)
    elseif name then
        tell "* commands: /join ROOM, /who, /quit"
    elseif line ~= "" then
        cluster.call("rooms", room or enter(), "say", nickname, line)
    end
end

---@async
local function attempt(action, ...)
    local ok, cause = pcall(action, ...)
    if not ok then
        skynet.error(cause)
        tell "* the rooms cannot be reached; try again in a moment"
    end
end

---@async
local function follow_rooms(node, up)
    if node ~= "rooms" then
        return
    elseif not up then
        room = nil
        tell "* lost the rooms; you will rejoin when they are back"
    elseif not room then
        attempt(enter)
    end
end

---@async
local function converse()
    tell "* welcome; what is your name?"
    nickname = read_line()
    if not nickname then
        return
    end
    nickname = nickname:match "[%w_-]+" or "guest"
    attempt(enter)
    cluster.watch(follow_rooms)
    for line in read_line do
        if line == "/quit" then
            break
        end
        attempt(obey, line)
    end
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, _, line)
        tell(line)
    end)
    skynet.fork(function()
        if socket.start(client) then
            socket.limit(client, LONGEST_LINE)
            converse()
            socket.close(client)
        end
        skynet.exit()
    end)
end)
