local loopback = require "loopback"
local skynet = require "skynet"
local socket = require "skynet.socket"
local socketchannel = require "skynet.socketchannel"
local test = require "skynet.test"

test.defaults { real_time = true }

local function read_status(sock)
    local line = sock:readline "\n"
    return line ~= "BAD", line, line:find "^MORE"
end

-- Answers each line in capitals, and hangs up on "quit".
local function shout(id)
    for line in function() return socket.readline(id) or nil end do
        if line == "quit" then break end
        socket.write(id, line:upper() .. "\n")
    end
    socket.close(id)
end

local function channel_to(port, options)
    options = options or {}
    options.host, options.port = "127.0.0.1", port
    return socketchannel.channel(options)
end

test.case("order mode pairs pipelined replies", function()
    local channel, jobs = channel_to((loopback.serve(shout))), {}
    for i = 1, 500 do
        jobs[i] = test.async(channel.request, channel, "n" .. i .. "\n", read_status)
    end
    test.eq(test.raises(channel.request, channel, "bad\n", read_status), "BAD")
    for i, job in ipairs(jobs) do
        test.eq(job:join(), "N" .. i)
    end
    test.eq(channel:request "unawaited\n", nil)
    test.eq(channel:response(read_status), "UNAWAITED")
    test.eq(channel:request("more1\n", read_status, { "more2\n", "last\n" }),
        { "MORE1", "MORE2", "LAST" })
    test.raises("garbled", channel.request, channel, "x\n", function() error "garbled" end)
    test.eq(channel:request("again\n", read_status), "AGAIN")
end)

test.case("session mode pairs replies that come out of order", function()
    local channel = channel_to(loopback.serve(function(id)
        local lines = { socket.readline(id), socket.readline(id), socket.readline(id) }
        for i = 3, 1, -1 do socket.write(id, lines[i]:upper() .. "\n") end
        socket.readline(id)
        socket.close(id)
    end), {
        response = function(sock)
            local session, word = sock:readline("\n"):match "(%d+) (.*)"
            return tonumber(session), word ~= "BAD", word
        end,
    })
    local jobs = {}
    for session, word in ipairs { "one", "bad", "three", "lost" } do
        local request = ("%d %s\n"):format(session, word)
        jobs[session] = test.async(pcall, channel.request, channel, request, session)
    end
    test.eq({ jobs[1]:join() }, { true, "ONE" })
    test.eq({ jobs[2]:join() }, { false, "BAD" })
    test.eq({ jobs[3]:join() }, { true, "THREE" })
    test.ok(select(2, jobs[4]:join()) == socketchannel.error)
end)

test.case("a lost connection fails its requests, and the next one logs in again", function()
    local logins = 0
    local channel = channel_to(loopback.serve(shout), {
        auth = function(self)
            test.eq(self:request("login\n", read_status), "LOGIN")
            logins = logins + 1
        end,
    })
    local bystander = test.async(channel.request, channel, "b\n", read_status)
    test.eq({ channel:request("a\n", read_status), bystander:join(), logins }, { "A", "B", 1 })
    test.ok(test.raises(channel.request, channel, "quit\n", read_status) == socketchannel.error)
    test.eq({ channel:request("c\n", read_status), logins }, { "C", 2 })
    local waiting = test.async(pcall, channel.response, channel, read_status)
    skynet.yield()
    channel:close()
    test.eq((waiting:join()), false)
    test.raises("is closed", channel.request, channel, "d\n", read_status)
end)

test.case("backups are tried in turn, and auth may send the channel elsewhere", function()
    local refusing, redirecting = loopback.serve(shout), loopback.serve(shout)
    local final = loopback.serve(shout)
    local dead, visited = test.port(), {}
    local channel = channel_to(dead, {
        backup = {
            { host = "127.0.0.1", port = refusing },
            { host = "127.0.0.1", port = redirecting },
        },
        auth = function(self)
            visited[#visited + 1] = self.__port
            assert(self.__port ~= refusing, "wrong password")
            if self.__port == redirecting then self:changehost("127.0.0.1", final) end
        end,
    })
    test.eq(channel:request("a\n", read_status), "A")
    test.eq(visited, { refusing, redirecting, final })
    test.logged("cannot connect to 127.0.0.1:" .. dead .. ".*auth failed at .*wrong password")
end)

test.case("connect waits for its server, unless it is to try once", function()
    local port = test.port()
    local channel = channel_to(port)
    test.ok(select(2, pcall(channel.connect, channel, true)) == socketchannel.error)
    local connecting = test.async(channel.connect, channel)
    skynet.sleep(2)
    loopback.serve(shout, port)
    test.eq(connecting:join(), true)
end)

test.case("overload is reported, and a channel that is dropped closes its socket", function()
    local states, server = {}, nil
    local port = loopback.serve(function(id) server = id end)
    do
        local channel = channel_to(port, { overload = function(is) table.insert(states, is) end })
        channel:request(("x"):rep(16 << 20))
        test.eventually(function() return server end)
        socket.read(server, 16 << 20)
        test.eventually(function() return #states == 2 and channel end)
    end
    test.eq(states, { true, false })
    collectgarbage()
    test.eq(socket.read(server), false)
end)
