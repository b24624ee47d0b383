--- One room. Its members are agents on the gateway nodes.
local skynet = require "skynet"
local cluster = require "skynet.cluster"

local room_name = ...

---@type table<integer, string> nicknames, by the proxy of each member's agent
local members = {}

local function announce(line)
    for proxy in pairs(members) do
        skynet.send(proxy, "lua", "hear", line)
    end
end

local function remove(proxy)
    local nickname = members[proxy]
    if not nickname then
        return
    end
    members[proxy] = nil
    announce(("* %s left"):format(nickname))
    if not next(members) then
        skynet.send(".lobby", "lua", "close", room_name)
    end
end

local command = {}

function command.who()
    local nicknames = {}
    for _, nickname in pairs(members) do
        nicknames[#nicknames + 1] = nickname
    end
    table.sort(nicknames)
    return nicknames
end

function command.join(nickname, node, agent)
    local proxy, others = cluster.proxy(node, agent), command.who()
    if not members[proxy] then
        announce(("* %s joined"):format(nickname))
        members[proxy] = nickname
        -- Reports a client that hangs up, and also a gateway that dies.
        skynet.watch(proxy, function() remove(proxy) end)
    end
    return others
end

function command.leave(node, agent)
    remove(cluster.proxy(node, agent))
end

function command.say(nickname, text)
    announce(("<%s> %s"):format(nickname, text))
end

command.exit = skynet.exit

skynet.start(function()
    skynet.dispatch("lua", function(_, _, name, ...)
        skynet.retpack(command[name](...))
    end)
end)
