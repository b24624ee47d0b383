local socket = require "skynet.socket"
local test = require "skynet.test"

-- Starts a node from the example's own config, on this case's ports.
local function start(name, nodes, port)
    return test.process {
        test.executable, ("config/chat/%s.conf"):format(name),
        "cluster=" .. nodes, "chat_port=" .. (port or 0), "secret=" .. ("c4"):rep(32),
        "node_timeout=10",
        cwd = test.root,
    }
end

local function join(port, nickname)
    local id = test.eventually(function() return socket.open("127.0.0.1", port) end)
    local person = {}
    function person.say(line) socket.write(id, line .. "\r\n") end
    function person.hears(line) test.eq(socket.readline(id), line) end
    function person.hang_up() socket.close(id) end
    person.hears "* welcome; what is your name?"
    person.say(nickname)
    return person
end

test.case("people on two gateways chat, through the loss of a node", function()
    local nodes = test.write("nodes.lua", ("rooms = %q east = %q west = %q"):format(
        test.address(), test.address(), test.address()))
    local east_port, west_port = test.port(), test.port()
    local rooms = start("rooms", nodes)
    start("east", nodes, east_port)
    local west = start("west", nodes, west_port)

    local ann = join(east_port, "ann")
    ann.hears "* you are in hall, alone"
    local bob = join(west_port, "bob")
    bob.hears "* you are in hall, with ann"
    ann.hears "* bob joined"
    bob.say "hello\27[2J"
    ann.hears "<bob> hello[2J"
    bob.hears "<bob> hello[2J"

    bob.say "/join attic"
    bob.hears "* you are in attic, alone"
    ann.hears "* bob left"
    bob.say "/join hall"
    ann.hears "* bob joined"
    ann.say "/who"
    ann.hears "* here: ann, bob"
    bob.hang_up()
    ann.hears "* bob left"

    join(west_port, "cat")
    ann.hears "* cat joined"
    west:kill()
    ann.hears "* cat left"

    rooms:kill()
    ann.hears "* lost the rooms; you will rejoin when they are back"
    start("rooms", nodes)
    ann.hears "* you are in hall, alone"
end)
