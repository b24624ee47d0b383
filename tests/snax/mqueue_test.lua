local mqueue = require "mqueue"
local skynet = require "skynet"
local test = require "skynet.test"

test.case("mqueue handles one request at a time, and survives an error", function()
    local service = test.spawn(function()
        local order = {}
        mqueue.register(function(delay)
            skynet.sleep(assert(delay, "no delay"))
            order[#order + 1] = { delay, mqueue.size() }
            return order
        end)
    end)
    mqueue.send(service, 30)
    mqueue.send(service, 20)
    test.eq(mqueue.call(service, 10), { { 30, 2 }, { 20, 1 }, { 10, 0 } })
    test.raises("no delay", mqueue.call, service)
    test.eq(#mqueue.call(service, 0), 4)
end)
