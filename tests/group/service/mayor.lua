local harbor = require "skynet.harbor"
local skynet = require "skynet"

local arguments = { ... }

skynet.start(function()
    assert(arguments[1] ~= "broken", "the mayor is broken")
    if arguments[1] == "red" then
        require("skynet.manager").register "MAYOR"
    end
    local fence = harbor.fence()
    skynet.dispatch("lua", function(_, _, command)
        if command == "exit" then
            skynet.exit()
        end
        skynet.retpack { handle = skynet.self(), fence = fence, arguments = arguments }
    end)
end)
