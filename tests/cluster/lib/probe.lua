-- A service for other nodes to talk to.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
require "skynet.manager"

local probe = {}

local function serve()
    local command, notes, held = {}, {}, {}
    local last, disorder = 0, 0

    function command.echo(...) return ... end
    function command.who() return skynet.self() end
    function command.fail() error "failing on request" end
    function command.exit() skynet.exit() end
    function command.note(value) notes[#notes + 1] = value end
    function command.notes() return notes end
    function command.holding(key) return held[key] ~= nil end
    function command.release(key) skynet.wakeup(held[key]) end

    function command.hold(key)
        held[key] = {}
        skynet.wait(held[key])
        return key
    end

    -- Numbered messages, which may carry a payload.
    function command.step(number)
        disorder = disorder + (number == last + 1 and 0 or 1)
        last = number
    end
    function command.steps() return { last = last, disorder = disorder } end

    skynet.dispatch("lua", function(_, _, name, ...) skynet.retpack(command[name](...)) end)
end

-- Starts one on this node, as "@NAME" and ".NAME" if it is given a name.
function probe.start(name)
    local handle = test.spawn(serve)
    if name then
        cluster.register(name, handle)
        skynet.name("." .. name, handle)
    end
    return handle
end

-- Starts "@probe" on a node, has that listen at `address` or a new one, and returns both.
function probe.offer(node, address)
    address = address or test.address()
    return address, node:run(function()
        local handle = probe.start "probe"
        cluster.reload { here = address }
        cluster.open "here"
        return handle
    end)
end

-- Starts a node that the case's own node knows as `name`. Returns it, its probe and its address.
function probe.node(name, options)
    local node = test.node(options)
    local address, handle = probe.offer(node)
    cluster.reload { [name] = address }
    return node, handle, address
end

-- Makes a call that the probe holds, and returns its job once it is held.
function probe.park(node, key)
    local job = test.async(cluster.call, node, "@probe", "hold", key)
    test.eventually(function() return cluster.call(node, "@probe", "holding", key) end)
    return job
end

return probe
