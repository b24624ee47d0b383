--- Serves this node's datacenter to `cluster.datacenter` on other nodes.
local skynet = require "skynet"
local datacenter = require "skynet.datacenter"
require "skynet.manager"

skynet.start(function()
    skynet.dispatch("lua", function(_, _, verb, ...)
        skynet.retpack(datacenter[verb](...))
    end)
    skynet.register ".cluster_datacenter"
end)
