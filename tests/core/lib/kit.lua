-- What the core's tests share.
local skynet = require "skynet"
local test = require "skynet.test"

local kit = {}

-- Declares a case twice: with a Lua state for each service, and with all in one.
function kit.case(name, options, body)
    if not body then
        options, body = {}, options
    end
    test.case(name, options, body)
    -- "*" leaves out built-in services, such as the one that runs the body.
    local pooled = { config = { pooled = "*,test/agent", pool_states = 1 } }
    for key, value in pairs(options) do
        pooled[key] = pooled[key] or value
    end
    for key, value in pairs(options.config or {}) do
        pooled.config[key] = value
    end
    test.case(name .. " (pooled)", pooled, body)
end

local launches = 0

-- Launches a service with `chunk` as its main chunk.
function kit.launch(chunk, ...)
    launches = launches + 1
    local name = ("inline_%d_%d"):format(skynet.self(), launches)
    test.service(name, chunk)
    return skynet.newservice(name, ...)
end

-- Launches a service with this "lua" dispatch function.
function kit.handler(dispatch)
    return test.spawn(function()
        skynet.dispatch("lua", dispatch)
    end)
end

-- Starts the current service, answering each request with commands[name](...).
function kit.serve(commands)
    skynet.start(function()
        skynet.dispatch("lua", function(_, _, name, ...)
            skynet.retpack(commands[name](...))
        end)
    end)
end

function kit.probe()
    return skynet.newservice "probe"
end

function kit.alive(address)
    return (pcall(skynet.call, address, "debug", "PING"))
end

-- Gives what must not happen the time to.
function kit.settle()
    skynet.sleep(5)
end

-- An empty list, and a function that appends to it.
function kit.journal()
    local list = {}
    return list, function(entry)
        list[#list + 1] = entry
    end
end

function kit.range(n)
    local list = {}
    for i = 1, n do
        list[i] = i
    end
    return list
end

-- Computes for this long. The clock call is also where a sanitizer lets signals in.
function kit.burn(seconds)
    local stop = skynet.hpc() + seconds * 1e9
    repeat
    until skynet.hpc() > stop
end

return kit
