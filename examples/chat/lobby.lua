--- The start service of the rooms node: it opens a room for each name that somebody asks for.
local skynet = require "skynet"
require "skynet.manager"
local cluster = require "skynet.cluster"
local queue = require "skynet.queue"

---@type table<string, integer>
local rooms = {}
-- Launching blocks, and two people who ask for a new room at once must get the same one.
local one_at_a_time = queue()

local command = {}

---@async
---@return integer room
---@return string[] others who is there already
function command.join(name, nickname, node, agent)
    rooms[name] = rooms[name] or skynet.newservice("room", name)
    return rooms[name], skynet.call(rooms[name], "lua", "join", nickname, node, agent)
end

--- Closes a room that has become empty, unless somebody has joined since.
---@async
function command.close(name)
    if rooms[name] and #skynet.call(rooms[name], "lua", "who") == 0 then
        skynet.send(rooms[name], "lua", "exit")
        rooms[name] = nil
    end
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, name, ...)
        skynet.retpack(one_at_a_time(command[name], ...))
    end)
    skynet.register ".lobby"
    cluster.register "lobby"
    cluster.open "rooms"
end)
