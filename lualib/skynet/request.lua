--- skynet.request: several calls at once, with their replies in the order that they arrive.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

---@class skynet.Requests
---@field timeout boolean? whether `select` has run out of time
---@field private pending? table<integer, true> the ids of its calls
---@field private closed? boolean
---@field private timer? integer
local Requests = {}
Requests.__index = Requests

--- Adds `{ address, protocol, ... }`, with `n` if the values hold nil.
---@param request table
---@return skynet.Requests
function Requests:add(request)
    assert(type(request) == "table", "a request must be a table")
    assert(not self.pending, "these requests have been sent already")
    self[#self + 1] = request
    return self
end

Requests.__call = Requests.add

--- Stops waiting. Replies that come later are dropped.
function Requests:close()
    self.closed = true
    for id in pairs(self.pending or {}) do
        skynet.cancel(id)
        self.pending[id] = nil
    end
    skynet.cancel(self.timer)
end

Requests.__close = Requests.close

--- Sends all, and iterates over each request with its reply's values, or with false if it failed.
---@param timeout? number centiseconds
---@return async fun(): table?, table|false|nil
---@return nil
---@return nil
---@return skynet.Requests
function Requests:select(timeout)
    assert(not self.pending, "these requests have been sent already")
    local pending, arrived, first, last = {}, {}, 1, 0
    local expected = #self
    self.pending = pending
    local function arrive(request, reply)
        last = last + 1
        arrived[last] = { request, reply }
        skynet.wakeup(self)
    end
    for _, request in ipairs(self) do
        local class = runtime.protocols()[request[2]]
        local unpack = class and class.unpack or skynet.unpack
        local id
        id = runtime.call_async(function(ok, payload, size)
            pending[id --[[@as integer]]] = nil
            local readable, reply = pcall(function()
                return ok and table.pack(unpack(payload, size))
            end)
            arrive(request, readable and reply)
        end, request[1], request[2], table.unpack(request, 3, request.n))
        if id then
            pending[id] = true
        else
            arrive(request, nil)
        end
    end
    self.timer = timeout and skynet.timeout(timeout, function()
        self.timeout = true
        skynet.wakeup(self)
    end)

    ---@async
    local function next_reply()
        while first > last and not self.timeout and last < expected and not self.closed do
            skynet.wait(self)
        end
        if first <= last then
            local pair = arrived[first]
            arrived[first], first = nil, first + 1
            return pair[1], pair[2]
        end
    end
    return next_reply, nil, nil, self
end

return {
    ---@param request? table
    ---@return skynet.Requests
    request = function(request)
        local requests = setmetatable({}, Requests)
        return request and requests:add(request) or requests
    end,
}
