--- Requests that are handled strictly one after another. New code uses `skynet.queue`.
local skynet = require "skynet"
local in_turn = require "skynet.queue"()

local mqueue = {}

local waiting = 0

skynet.register_protocol {
    name = "queue",
    id = skynet.PTYPE_QUEUE,
    pack = skynet.pack,
    unpack = skynet.unpack,
}

--- The results of `handler(...)` answer a call.
---@param handler async fun(...): ...
function mqueue.register(handler)
    ---@async
    local function handle(...)
        waiting = waiting - 1
        skynet.retpack(handler(...))
    end
    ---@async
    skynet.dispatch("queue", function(_, _, ...)
        waiting = waiting + 1
        in_turn(handle, ...)
    end)
end

---@async
---@param address integer|string
---@return any ...
function mqueue.call(address, ...)
    return skynet.call(address, "queue", ...)
end

---@async
---@param address integer|string
function mqueue.send(address, ...)
    return skynet.send(address, "queue", ...)
end

--- How many requests wait for their turn.
---@return integer
function mqueue.size()
    return waiting
end

return mqueue
