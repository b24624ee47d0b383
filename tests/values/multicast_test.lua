local skynet = require "skynet"
local multicast = require "skynet.multicast"
local test = require "skynet.test"

--- A service that subscribes, and keeps what it hears.
local function listener(id)
    local heard, channel = {}, nil
    local handle = test.server {
        join = function()
            channel = multicast.new {
                channel = id,
                dispatch = function(_, _, value) heard[#heard + 1] = value end,
            }
            channel:subscribe()
        end,
        leave = function() channel:unsubscribe() end,
        exit = function() skynet.fork(skynet.exit) end,
        heard = function(count)
            test.eventually(function() return #heard >= count end)
            return heard
        end,
    }
    skynet.call(handle, "lua", "join")
    return handle
end

local function heard(handle, count)
    return skynet.call(handle, "lua", "heard", count)
end

local function publish(id, ...)
    local channel = multicast.new { channel = id }
    for _, value in ipairs { ... } do
        channel:publish(value)
    end
end

local function create()
    return multicast.new().channel
end

test.case("a subscriber hears what is published while it is subscribed", function()
    local id = create()
    publish(id, "before")
    local leaver, stayer, ender = listener(id), listener(id), listener(id)
    publish(id, "during")
    skynet.call(leaver, "lua", "leave")
    skynet.call(ender, "lua", "exit")
    publish(id, "after")
    multicast.new { channel = id }:delete()
    local late = listener(id)
    publish(id, "deleted")
    test.eq(heard(leaver, 0), { "during" })
    test.eq(heard(stayer, 0), { "during", "after" })
    test.eq(heard(late, 0), {})
end)

test.case("dispatch gets the channel, the source and the values, and may block or raise", function()
    local calls = {}
    local channel = multicast.new {
        dispatch = function(...)
            assert(select(3, ...) ~= "raise", "as asked")
            skynet.sleep(1)
            calls[#calls + 1] = table.pack(...)
        end,
    }
    channel:subscribe()
    channel:subscribe()
    channel:publish "raise"
    channel:publish(nil, 1.0, nil)
    test.eventually(function() return calls[1] end)
    test.eq(calls, { { channel, skynet.self(), nil, 1.0, n = 5 } })
    test.logged "as asked"
    channel:delete()
    test.raises("deleted", channel.publish, channel)
    test.raises("dispatch function", channel.subscribe, multicast.new())
end)

test.case("bytes given to a program's own unpack last while dispatch blocks", function()
    local got = {}
    local function dispatch(_, _, bytes, size)
        skynet.sleep(1)
        collectgarbage()
        got[#got + 1] = skynet.tostring(bytes, size)
    end
    local channel = multicast.new {
        pack = string.upper,
        unpack = function(...) return ... end,
        dispatch = dispatch,
    }
    channel:subscribe()
    channel:publish "text"
    multicast.new { channel = channel.channel, pack = skynet.pack }:publish(1)
    test.eventually(function() return #got == 2 end)
    test.eq(got, { "TEXT", skynet.packstring(1) })
end)

local function slow_listener(id)
    local count, longest = 0, 0
    local slow = test.server {
        join = function()
            multicast.new {
                channel = id,
                dispatch = function()
                    count, longest = count + 1, math.max(longest, skynet.mqlen())
                    for _ = 1, 200 do end
                end,
            }:subscribe()
        end,
        report = function() return count, longest end,
    }
    skynet.call(slow, "lua", "join")
    return slow
end

local function flood(id, slow)
    local channel = multicast.new { channel = id }
    for i = 1, 100000 do
        channel:publish(i)
    end
    test.eventually(function() return skynet.call(slow, "lua", "report") == 100000 end)
    test.ok(select(2, skynet.call(slow, "lua", "report")) < 50000)
end

test.case("a publisher is held back by a slow subscriber", { real_time = true }, function()
    local id = create()
    flood(id, slow_listener(id))
end)

test.case("a slow subscriber on another node loses nothing, and its mailbox stays short", function()
    local home, other = test.mesh(2)
    local id = home:run(create)
    home:run(flood, id, other:run(slow_listener, id))
end)

test.case("all nodes hear all publishers in one order, until the channel is deleted", function()
    local nodes = { test.mesh(3) }
    local id, listeners, jobs = nodes[2]:run(create), {}, {}
    for i, node in ipairs(nodes) do
        listeners[i] = node:run(listener, id)
    end
    for i, node in ipairs(nodes) do
        jobs[i] = node:async(function()
            for number = 1, 100 do
                publish(id, { i, number, number == 50 and ("x"):rep(300000) })
            end
        end)
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
    local order, last = nodes[1]:run(heard, listeners[1], 300), { 0, 0, 0 }
    for _, value in ipairs(order) do
        test.eq(value[2], last[value[1]] + 1)
        last[value[1]] = value[2]
    end
    test.eq(nodes[2]:run(heard, listeners[2], 300), order)
    test.eq(nodes[3]:run(heard, listeners[3], 300), order)
    nodes[3]:run(function()
        multicast.new { channel = id }:delete()
        test.eventually(function()
            local entries = require "skynet.directory".list "multicast"
            return not entries[id .. "@1"] and not entries[id .. "@3"]
        end, "the other nodes have let go of the channel")
    end)
end)

test.case("a node gets nothing more once its last subscriber has ended", function()
    local home, other = test.mesh(2)
    local id = home:run(create)
    other:run(function()
        local function is_listed()
            return require "skynet.directory".get("multicast", id .. "@2") ~= nil
        end
        local first, second = listener(id), listener(id)
        skynet.call(first, "lua", "exit")
        publish(id, "still heard")
        test.eq(heard(second, 1), { "still heard" })
        test.ok(is_listed())
        skynet.call(second, "lua", "exit")
        test.eventually(function() return not is_listed() end)
    end)
end)

test.case("subscriptions work again after the home or a subscriber restarts", function()
    local a, home, b = test.mesh(3, { config = { node_timeout = 2 } })
    local id = home:run(create)
    local survivor = a:run(listener, id)
    b:run(listener, id)
    home:kill()
    a:run(function()
        test.eventually(function() return not pcall(publish, id, "lost") end)
        test.raises("its home, node 2, is not in the mesh", publish, id, "lost")
    end)
    home:start()
    b:restart()
    local returned = b:run(listener, id)
    home:run(publish, id, "from the home")
    test.eq(b:run(heard, returned, 1), { "from the home" })
    b:run(publish, id, "from afar")
    test.eq(a:run(heard, survivor, 2), { "from the home", "from afar" })
    test.ok(home:run(create) ~= id)
end)
