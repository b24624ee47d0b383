-- Writers count up keys of their own while every node reads all keys, and the history is checked
-- against the machine's one monotonic clock. HISTORY_WRITES sets the number of writes.
--
-- It must fail for a build whose writes do not wait for the other members:
--     make BUILD=build/unconfirmed CFLAGS="-O2 -DDATACENTER_CONFIRMS=false"
--     build/unconfirmed/skyharbor test tests/datacenter/history_test.lua
local datacenter = require "skynet.datacenter"
local skynet = require "skynet.manager"
local test = require "skynet.test"

local NODES, WRITERS = 3, 12
local EACH = -(-(tonumber(os.getenv "HISTORY_WRITES") or 2400) // WRITERS)

-- Returns when each set returned.
local function write(key)
    local returned = {}
    for count = 1, EACH do
        test.eq(datacenter.set("count", key, count), count > 1 and count - 1 or nil)
        returned[count] = skynet.hpc()
    end
    return returned
end

-- Returns, for each key and count, when the last read that gave it began. It shows a peer all that
-- it has read, and the peer must then read no less.
local function read(peer)
    local began, seen, reads, finished = {}, {}, 0, 0
    for key = 1, WRITERS do
        began[key], seen[key] = {}, 0
    end
    while finished < WRITERS do
        finished = 0
        for key = 1, WRITERS do
            local start = skynet.hpc()
            local count = datacenter.get("count", key) or 0
            test.ok(count >= seen[key], "reads never go back")
            began[key][count], seen[key] = start, count
            finished = finished + (count == EACH and 1 or 0)
        end
        reads = reads + WRITERS
        skynet.call(peer, "lua", "shown", seen)
    end
    return began, reads
end

local function witness()
    return test.server {
        shown = function(seen)
            for key, count in ipairs(seen) do
                test.ok((datacenter.get("count", key) or 0) >= count, "no older than the sender's")
            end
        end,
    }
end

test.case("no read is stale", { timeout = 900 }, function()
    local nodes, readers, writers = { test.mesh(NODES) }, {}, {}
    for id, node in ipairs(nodes) do
        readers[id] = node:async(read, nodes[id % NODES + 1]:run(witness))
    end
    for key = 1, WRITERS do
        writers[key] = nodes[key % NODES + 1]:async(write, key)
    end
    local returned, stale, total = {}, 0, 0
    for key, writer in ipairs(writers) do
        returned[key] = writer:join()
    end
    for _, reader in ipairs(readers) do
        local began, reads = reader:join()
        total = total + reads
        for key = 1, WRITERS do
            for count, start in pairs(began[key]) do
                stale = stale + (start > (returned[key][count + 1] or math.huge) and 1 or 0)
            end
        end
    end
    if os.getenv "HISTORY_WRITES" then
        test.note(("%d writes, %d reads, %d stale"):format(EACH * WRITERS, total, stale))
    end
    test.eq(stale, 0, "stale reads")
end)
