-- Connections within the case's own node.
local skynet = require "skynet"
local socket = require "skynet.socket"
local test = require "skynet.test"

local loopback = {}

function loopback.connect(port)
    return assert(socket.open("127.0.0.1", port))
end

-- Runs `handle(id)` for each client, once it is started. Returns the port and the listener.
function loopback.serve(handle, port)
    local listener, _, bound = socket.listen("127.0.0.1", port or 0)
    socket.start(listener, function(id)
        socket.start(id)
        handle(id)
    end)
    return bound, listener
end

function loopback.echo(id)
    for bytes in function() return socket.read(id) or nil end do
        socket.write(id, bytes)
    end
    socket.close(id)
end

-- Two ends of one connection. With `unstarted`, nobody reads the second.
function loopback.pair(unstarted)
    local listener, _, port = socket.listen("127.0.0.1", 0)
    local accepted
    socket.start(listener, function(id) accepted = id end)
    local dialled = loopback.connect(port)
    test.eventually(function() return accepted end)
    socket.close(listener)
    return dialled, unstarted and accepted or socket.start(accepted)
end

function loopback.report(id)
    for _, report in ipairs(socket.netstat()) do
        if report.id == id then
            return report
        end
    end
end

-- Waits until the node has read `count` bytes from `id`, and their events are handled.
function loopback.arrived(id, count)
    test.eventually(function() return loopback.report(id).read >= count end)
    skynet.yield()
end

function loopback.frame(payload)
    return string.pack(">s2", payload)
end

function loopback.read_frame(id)
    return socket.read(id, socket.header(assert(socket.read(id, 2))))
end

return loopback
