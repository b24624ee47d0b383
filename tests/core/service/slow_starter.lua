local skynet = require "skynet"

local argument = ...

skynet.start(function()
    skynet.sleep(3)
    skynet.dispatch("lua", function() skynet.retpack(argument) end)
end)
