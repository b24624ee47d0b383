--- The start service of a gateway node: it gives each client an agent.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local socket = require "skynet.socket"

skynet.start(function()
    -- The rooms call back, to pass on what is said.
    cluster.open((assert(skynet.getenv "chat_node", "the config has no chat_node")))

    local port = tonumber(skynet.getenv "chat_port")
    socket.start(socket.listen("127.0.0.1", port), function(client)
        skynet.newservice("agent", client)
    end)
    skynet.error(("to chat, run: nc 127.0.0.1 %d"):format(port))
end)
