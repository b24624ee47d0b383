--- What `cluster.get_sender` gives. It takes over each payload, and passes it on as it is.
local skynet = require "skynet"
local cluster = require "skynet.cluster"

local node = table.concat({ ... }, " ")

local command = {}

function command.push(address, payload)
    skynet.rawsend(cluster.proxy(node, address), "lua", payload)
end

--- The address 0 asks for a registered name.
---@async
function command.req(address, payload)
    if address == 0 then
        return skynet.retpack(cluster.query(node, skynet.unpack(payload)))
    end
    skynet.ret(skynet.tostring(skynet.rawcall(cluster.proxy(node, address), "lua", payload)))
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, verb, address, payload, size)
        if not command[verb] then
            error(("a cluster sender has no command %s"):format(tostring(verb)))
        end
        if type(payload) ~= "string" then
            local block = payload
            payload = skynet.tostring(block, size)
            skynet.trash(block, size)
        end
        command[verb](address, payload)
    end)
end)
