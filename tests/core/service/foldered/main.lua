local skynet = require "skynet"
local neighbour = require "neighbour"

skynet.start(function()
    skynet.dispatch("lua", function() skynet.retpack(SERVICE_NAME, SERVICE_PATH, neighbour) end)
end)
