-- What the nodes did and when, by the machine's one monotonic clock, and the rules that it obeys.
local skynet = require "skynet"
local test = require "skynet.test"

local history = {}

local PATH = skynet.getenv "test_folder" .. "/history"
local file

-- Each line is one write to a file that is open for appending, so lines neither mix nor get lost.
function history.record(kind, number, time)
    file = file or assert(io.open(PATH, "a"))
    file:write(("%s %d %d %d\n"):format(kind, number, time, skynet.self() >> 24))
    file:flush()
end

-- In order of time.
function history.events()
    local events = {}
    for kind, number, time, node in (test.read(PATH) or ""):gmatch "(%a+) (%d+) (%d+) (%d+)\n" do
        events[#events + 1] =
            { kind = kind, number = tonumber(number), time = tonumber(time), node = tonumber(node) }
    end
    table.sort(events, function(a, b) return a.time < b.time end)
    return events
end

-- Returns how many writes were acknowledged, and how many instances the singleton has had.
function history.check()
    local writers, writes, highest = {}, 0, 0
    local late, instances, fence, homes = {}, 0, 0, {}
    for _, event in ipairs(history.events()) do
        local number, node = event.number, event.node
        if event.kind == "wrote" then
            test.ok(not writers[number], ("nodes %s and %d both counted to %d: a write was lost"):format(
                writers[number], node, number))
            writers[number], writes, highest = node, writes + 1, math.max(highest, number)
        elseif event.kind == "read" then
            test.ok(number >= highest, ("node %d read %d after %d was acknowledged, at %d"):format(
                node, number, highest, event.time))
        else
            test.eq(homes[number] or node, node, "one fencing number has one instance")
            homes[number] = node
            if number > fence then
                fence, instances = number, instances + 1
            elseif number < fence then
                -- A process may be frozen between starting on a message and reading the clock.
                test.ok(not late[number], ("the singleton on node %d went on after its successor, at %d")
                    :format(node, event.time))
                late[number] = true
            end
        end
    end
    return writes, instances
end

return history
