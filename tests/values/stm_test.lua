local skynet = require "skynet"
local stm = require "skynet.stm"
local test = require "skynet.test"

test.case("a reader decodes the newest bytes once", function()
    local writer = stm.new(skynet.pack(1, "first"))
    local reader = stm.newcopy(stm.copy(writer))
    test.eq({ reader(skynet.unpack) }, { true, 1, "first" })
    test.eq({ reader(error) }, { false })
    writer "skipped"
    writer "text"
    local function decode(bytes, size, extra)
        return skynet.tostring(bytes, size), extra
    end
    test.eq({ reader(decode, "extra") }, { true, "text", "extra" })
end)

test.case("a ticket outlives its writer, and a spent one is an error", function()
    local ticket = stm.copy(stm.new "text")
    collectgarbage()
    test.eq(stm.newcopy(ticket)(error), false)
    collectgarbage()
    test.raises("gone", stm.newcopy, ticket)
end)

test.case("readers on other threads see whole values in order", function()
    local writer, jobs = stm.new(skynet.pack(0, 0)), {}
    local function follow(ticket)
        local reader, last = stm.newcopy(ticket), -1
        while last < 20000 do
            local changed, left, right = reader(skynet.unpack)
            test.ok(not changed or left == right and left > last)
            last = left or last
            skynet.yield()
        end
    end
    for i = 1, 3 do
        local reader = test.server { follow = follow }
        jobs[i] = test.async(skynet.call, reader, "lua", "follow", stm.copy(writer))
    end
    skynet.yield()
    for number = 1, 20000 do
        writer(skynet.pack(number, number))
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
end)
