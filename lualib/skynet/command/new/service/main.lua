local skynet = require "skynet"

skynet.start(function()
    local greeter = skynet.newservice "greeter"
    skynet.error(skynet.call(greeter, "lua", "greet", "world"))
    skynet.error "Ctrl-C stops the node."
end)
