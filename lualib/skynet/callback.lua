--- skynet.core.callback and skynet.dispatch_message, made of a filter.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

---@alias skynet.Callback fun(type: integer, payload: lightuserdata, size: integer,
---    session: integer, source: integer)

local callback = {}

--- The payload in hand, while a callback runs that has not yet passed a message on.
---@type lightuserdata?
local offered
--- The message that it has passed on.
---@type any[]?
local passed

local run = setmetatable({}, {
    __close = function()
        offered, passed = nil, nil
    end,
})

---@param handler skynet.Callback
function callback.set(handler)
    assert(type(handler) == "function", "a callback must be a function")
    runtime.filter(function(type, payload, ...)
        local _ <close> = run
        offered = payload
        handler(type, payload, ...)
        if passed then
            return table.unpack(passed, 1, 5)
        end
        return false
    end)
end

--- Handlers do not nest, so the message waits for the callback to return, or else in the mailbox.
---@type skynet.Callback
function callback.dispatch_message(type, payload, size, session, source)
    if not offered then
        return runtime.enqueue(type, payload, size, session, source)
    end
    -- Any other payload is the program's, which may free it before then.
    local lasting = payload == offered and payload or skynet.tostring(payload, size)
    offered, passed = nil, { type, lasting, size, session, source }
end

return callback
