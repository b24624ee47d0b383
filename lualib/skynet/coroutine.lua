--- Coroutines that may block in skynet as well as yield to their resumer. A yield of their own
--- carries a mark; any other is the runtime's, and is passed up to it.
local nested = { isyieldable = coroutine.isyieldable, running = coroutine.running }

local resume, running, status = coroutine.resume, coroutine.running, coroutine.status
local yield = coroutine.yield

local OWN_YIELD = {}

---@class skynet.Nesting
---@field blocked thread? the coroutine itself, while it is blocked in skynet
---@field root thread? the runtime's coroutine, under which it last ran
local Nesting = {}

--- When the runtime's coroutine is killed, nothing will resume the one that blocked under it.
function Nesting:__close()
    local thread = self.blocked
    if thread then
        self.blocked = nil
        coroutine.close(thread)
    end
end

---@type table<thread, skynet.Nesting>
local known = setmetatable({}, { __mode = "k" })

---@param body function
---@return thread
function nested.create(body)
    local thread = coroutine.create(body)
    known[thread] = setmetatable({}, Nesting)
    return thread
end

---@async
function nested.yield(...)
    return yield(OWN_YIELD, ...)
end

---@async
---@param thread thread
---@param ok boolean
local function follow(thread, ok, ...)
    if ... == OWN_YIELD then
        return ok, select(2, ...)
    elseif not ok or status(thread) == "dead" then
        return ok, ...
    end
    do
        local nesting <close> = known[thread]
        nesting.blocked = thread
        yield(...)
        nesting.blocked = nil
    end
    return follow(thread, resume(thread))
end

--- The runtime's coroutine under which `thread` runs, and whether that is `thread` itself.
---@param thread? thread
---@return thread?
---@return boolean
function nested.thread(thread)
    thread = thread or running()
    if known[thread] then
        return known[thread].root, false
    end
    return thread, true
end

---@async
---@param thread thread
---@return boolean ok
---@return any ...
function nested.resume(thread, ...)
    local nesting = known[thread]
    if not nesting then
        return false, "cannot resume a coroutine that skynet.coroutine did not create"
    elseif nesting.blocked then
        return false, "cannot resume a coroutine that is blocked in skynet"
    end
    nesting.root = nested.thread()
    return follow(thread, resume(thread, ...))
end

---@param thread thread
---@return "running"|"suspended"|"normal"|"dead"|"blocked"
function nested.status(thread)
    local plain = status(thread)
    return plain == "suspended" and known[thread] and known[thread].blocked and "blocked" or plain
end

---@param ok boolean
local function results(ok, ...)
    if not ok then
        error((...), 2)
    end
    return ...
end

---@param body function
---@return async fun(...): ...
function nested.wrap(body)
    local thread = nested.create(body)
    ---@async
    return function(...)
        return results(nested.resume(thread, ...))
    end
end

nested.close = coroutine.close

return nested
