-- The singleton. It records when it starts on each message, and has a timer's even when cut off.
local harbor = require "skynet.harbor"
local history = require "tests.chaos.lib.history"
local skynet = require "skynet"

skynet.start(function()
    local fence = harbor.fence()
    skynet.dispatch("lua", function()
        history.record("ruled", fence, skynet.hpc())
        skynet.retpack(skynet.self())
    end)
    -- So that it moves about, and more of the faults meet it.
    skynet.timeout(math.random(1500), skynet.exit)
    skynet.fork(function()
        while true do
            history.record("ruled", fence, skynet.hpc())
            skynet.sleep(5)
        end
    end)
end)
