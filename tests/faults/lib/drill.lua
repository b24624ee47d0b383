-- Declares each drill twice, for a mesh and for a cluster, and hides how the two differ.
--
-- Drills that wait out `node_timeout` shorten it, and allow a loaded machine any time it needs.
-- With SKYHARBOR_DRILL_STRICT=1 they use the default settings and hold each promised time.
local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"

local drill = { strict = os.getenv "SKYHARBOR_DRILL_STRICT" == "1" }

-- Seconds: `node_timeout` in a drill with the option `brief`.
drill.timeout = drill.strict and 5 or 1.5

---- On any node. A target is a service on another.

function drill.call(target, ...)
    if target.node then return cluster.call(target.node, target.handle, ...) end
    return skynet.call(target.handle, "lua", ...)
end

function drill.send(target, ...)
    if target.node then return cluster.send(target.node, target.handle, ...) end
    return skynet.send(target.handle, "lua", ...)
end

-- Keeps the worker busy without yielding.
function drill.spin(seconds)
    local deadline = skynet.hpc() + seconds * 1e9
    repeat until skynet.hpc() >= deadline
end

-- The same, at no cost in CPU time.
function drill.block(seconds)
    os.execute("sleep " .. seconds)
end

local function serve()
    local command = {}
    local last, disorder, parked = 0, 0, 0

    function command.echo(...) return ... end
    function command.sleep(seconds) skynet.sleep(seconds * 100) return "rested" end
    function command.block(seconds) drill.block(seconds) end
    function command.parked() return parked end
    function command.steps() return { last = last, disorder = disorder } end

    function command.block_until(path)
        repeat drill.block(0.05) until test.read(path)
    end

    function command.park()
        parked = parked + 1
        skynet.wait()
    end

    -- Takes numbered messages. With `stride`, it blocks for a while after that many.
    function command.step(number, stride)
        disorder = disorder + (number == last + 1 and 0 or 1)
        last = number
        if stride and number % stride == 0 then drill.block(0.1) end
        return number
    end

    -- Sends numbered messages in one tight loop.
    function command.flood(target, count, stride, size)
        local payload = ("x"):rep(size)
        for number = 1, count do drill.send(target, "step", number, stride, payload) end
        return drill.call(target, "steps")
    end

    local successor
    function command.pass_to(target) successor = target end

    skynet.dispatch("lua", function(session, _, name, ...)
        if not successor then return skynet.retpack(command[name](...)) end
        if session == 0 then return drill.send(successor, name, ...) end
        skynet.retpack(drill.call(successor, name, ...))
    end)
end

---- In the case's own node

local network = {}
network.__index = network

-- Starts a service on a node, and returns it as a target.
function network:service(number)
    local handle = self[number]:run(test.spawn, serve)
    return { handle = handle, node = self.kind == "cluster" and self[number].name or nil }
end

-- Has the target's own node, `number`, call it.
function network:command(number, target, ...)
    return self[number]:async(skynet.call, target.handle, "lua", ...)
end

-- Makes a call from a node that is never answered, and returns its job once it has arrived.
function network:park(number, target)
    local before = self[number]:run(drill.call, target, "parked")
    local job = self[number]:async(drill.call, target, "park")
    test.eventually(function() return self[number]:run(drill.call, target, "parked") > before end)
    return job
end

function network:await_answer(number, target)
    test.eventually(function() return self[number]:run(drill.call, target, "echo", true) end)
end

-- Does to every connection what the relay's method of that name does.
function network:all(fault)
    for _, relay in ipairs(self.relays) do relay[fault](relay) end
end

-- Puts a relay before an address, which is `node`'s if that is given, and returns its own.
function network:relay(address, node)
    local relay = test.relay(address, self.filter)
    self.relays[#self.relays + 1] = relay
    if node then node.relay = relay end
    return relay.address
end

local start = {}

function start.harbor(net, count, options)
    local nodes = { test.mesh(count, { config = options.config, late = true }) }
    local master = options.relays and net:relay(nodes[1].config.master)
    for number, node in ipairs(nodes) do
        net[number] = node
        if options.relays then
            node.config.advertise = net:relay(node.config.address, node)
            if number > 1 then node.config.master = master end
        end
        node:launch()
    end
    for _, node in ipairs(nodes) do node:ready() end
end

function start.cluster(net, count, options)
    local listing = {}
    for number, node in ipairs { test.cluster(count, { config = options.config }) } do
        net[number] = node
        listing[node.name] = options.relays and net:relay(node.address, node) or nil
    end
    for _, node in ipairs(net) do node:run(cluster.reload, listing) end
end

-- Starts the nodes. Options: `nodes` (2), `config`, `brief`, `relays` and their `filter`.
function drill.network(kind, options)
    local net = setmetatable({ kind = kind, relays = {}, filter = options.filter }, network)
    local config = { node_timeout = options.brief and not drill.strict and drill.timeout or nil }
    for key, value in pairs(options.config or {}) do config[key] = value end
    start[kind](net, options.nodes or 2, { config = config, relays = options.relays })
    return net
end

local function declare(kind, name, body)
    local options = { real_time = true, timeout = drill.strict and 300 or nil }
    test.case(kind .. ": " .. name, options, function() body(kind) end)
end

-- Declares `body(kind)` for both kinds.
function drill.both(name, body)
    declare("harbor", name, body)
    declare("cluster", name, body)
end

-- Declares `body(net)` for a cluster alone.
function drill.cluster(name, options, body)
    declare("cluster", name, function(kind) body(drill.network(kind, options)) end)
end

-- Declares `body(net)` for both kinds.
function drill.case(name, options, body)
    drill.both(name, function(kind) body(drill.network(kind, options)) end)
end

-- Runs `f`, which in a strict run must end within `seconds`.
function drill.within(seconds, f)
    local began = test.clock()
    f()
    local took = test.clock() - began
    test.ok(took <= seconds or not drill.strict, ("took %.3f s, not %g"):format(took, seconds))
end

return drill
