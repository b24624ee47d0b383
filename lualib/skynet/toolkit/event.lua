--- Something that happens once, and that any number of coroutines may wait for.
local skynet = require "skynet"

---@class skynet.toolkit.Event
---@field done boolean
---@field private waiters table[]
---@field private results table
local Event = {}
Event.__index = Event

---@return skynet.toolkit.Event
function Event.new()
    return setmetatable({ done = false, waiters = {} }, Event)
end

--- Gives the waiters their results. Only the first call counts.
function Event:finish(...)
    if not self.done then
        self.done, self.results = true, table.pack(...)
        for _, token in ipairs(self.waiters) do
            skynet.wakeup(token)
        end
    end
end

---@async
---@param seconds? number after which it returns nothing
---@return any ...
function Event:wait(seconds)
    if not self.done then
        local token = {}
        table.insert(self.waiters, token)
        if seconds then
            skynet.sleep(math.ceil(seconds * 100), token)
        else
            skynet.wait(token)
        end
    end
    if self.done then
        return table.unpack(self.results, 1, self.results.n)
    end
end

--- Returns or raises what a pcall has caught.
---@param ok boolean
---@return any ...
function Event.unwrap(ok, ...)
    if not ok then
        error(..., 0)
    end
    return ...
end

--- For an event that is finished with the results of a pcall: returns them, or raises.
---@async
---@return any ...
function Event:join()
    return Event.unwrap(self:wait())
end

--- Runs `f(...)` in a fork, to be joined.
---@param f function
---@return skynet.toolkit.Event
function Event.fork(f, ...)
    local job = Event.new()
    skynet.fork(function(...)
        job:finish(pcall(f, ...))
    end, ...)
    return job
end

--- Calls `f` with each item, in at most `lanes` coroutines at a time.
---@async
---@generic T
---@param items T[]
---@param lanes integer
---@param f async fun(item: T)
function Event.each(items, lanes, f)
    local taken, jobs = 0, {}
    for i = 1, math.min(lanes, #items) do
        ---@async
        jobs[i] = Event.fork(function()
            while taken < #items do
                taken = taken + 1
                f(items[taken])
            end
        end)
    end
    for _, job in ipairs(jobs) do
        job:join()
    end
end

return Event
