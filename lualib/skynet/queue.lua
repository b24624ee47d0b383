--- Locks for coroutines: fair, and reentrant for the one that holds them.
local skynet = require "skynet"

local running, wait, wakeup = coroutine.running, skynet.wait, skynet.wakeup

---@class skynet.Lock
---@field holder thread?
---@field depth integer
---@field first integer the waiters are at `first` to `last`
---@field last integer
local Lock = {}

--- Hands the lock on when its holder leaves, by a return, an error or skynet.killthread.
function Lock:__close()
    self.depth = self.depth - 1
    if self.depth > 0 then
        return
    end
    self.holder = nil
    while not self.holder and self.first <= self.last do
        local ticket = self[self.first]
        self[self.first], self.first = nil, self.first + 1
        if ticket.thread then
            self.holder, self.depth, ticket.granted = ticket.thread, 1, true
            wakeup(ticket)
        end
    end
end

local Ticket = {}

--- A waiter that is killed gives up its place, or the lock if that has reached it.
function Ticket:__close()
    if self.thread and self.granted then
        Lock.__close(self.lock)
    end
    self.thread = nil
end

---@async
---@param lock skynet.Lock
---@param thread thread
local function await(lock, thread)
    local ticket <close> = setmetatable({ lock = lock, thread = thread, granted = false }, Ticket)
    lock.last = lock.last + 1
    lock[lock.last] = ticket
    wait(ticket)
    ticket.thread = nil
end

--- Makes a lock: a function that calls `f(...)` once it is this coroutine's turn.
---@return async fun(f: function, ...): ...
function skynet.queue()
    local lock = setmetatable({ depth = 0, first = 1, last = 0 }, Lock)
    ---@async
    return function(f, ...)
        local thread = running()
        if lock.holder and lock.holder ~= thread then
            await(lock, thread)
        else
            lock.holder, lock.depth = thread, lock.depth + 1
        end
        local _ <close> = lock
        return f(...)
    end
end

return skynet.queue
