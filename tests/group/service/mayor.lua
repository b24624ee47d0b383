local harbor = require "skynet.harbor"
local skynet = require "skynet"
local test = require "skynet.test"

local arguments = { ... }

skynet.start(function()
    assert(arguments[1] ~= "broken", "the mayor is broken")
    if arguments[1] == "red" then
        require("skynet.manager").register "MAYOR"
    end
    local fence = harbor.fence()
    skynet.dispatch("lua", function(_, _, command, path)
        if command == "exit" then
            skynet.exit()
        elseif command == "soon check" then
            skynet.timeout(50, function()
                test.eq(test.read(path), nil, "a timer runs only while there is no successor")
            end)
        end
        skynet.retpack { handle = skynet.self(), fence = fence, arguments = arguments }
    end)
end)
