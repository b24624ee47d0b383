local skynet = require "skynet"
require "skynet.manager"

skynet.start(function()
    skynet.register "PRIZE"
end)
