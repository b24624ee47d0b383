--- skynet.task and its kin: what a service is waiting for.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

local tasks = {}

--- Where each timer was set, while skynet.trace_timeout is on.
---@type table<integer, string>?
local timer_origins
local plain_timeout = skynet.timeout

---@param session integer
---@param waiter thread|function
---@return string
local function describe(session, waiter)
    if type(waiter) == "thread" then
        return debug.traceback(waiter)
    end
    local info = debug.getinfo(waiter, "S")
    return timer_origins and timer_origins[session]
        or ("callback at %s:%d"):format(info.short_src, info.linedefined)
end

--- With nothing, the number of waits. A table is filled with their stacks; a session or "init"
--- gives one stack; a coroutine gives its session.
---@param what? table|integer|thread|"init"
---@return integer|string|nil
function tasks.task(what)
    if what == nil then
        return runtime.wait_count()
    end
    local waits, starting = runtime.waits()
    if what == "init" then
        return starting and debug.traceback(starting)
    elseif type(what) == "number" then
        return waits[what] and describe(what, waits[what]) or "No session"
    end
    for session, waiter in pairs(waits) do
        if waiter == what then
            return session
        elseif type(what) == "table" then
            what[("%s session: %d"):format(waiter, session)] = describe(session, waiter)
        end
    end
end

--- The distinct stacks, each under a heading with its count and its first sessions.
---@return table<string, string>
function tasks.uniqtask()
    local sessions_by_stack, result = {}, {}
    for session, waiter in pairs((runtime.waits())) do
        local stack = describe(session, waiter)
        sessions_by_stack[stack] = sessions_by_stack[stack] or {}
        table.insert(sessions_by_stack[stack], session)
    end
    for stack, sessions in pairs(sessions_by_stack) do
        local shown = table.concat(sessions, ",", 1, math.min(#sessions, 10))
        result[("%d\tsessions:[%s%s]\n"):format(#sessions, shown, #sessions > 10 and "..." or "")] =
            stack
    end
    return result
end

--- While it is on, skynet.task shows where each timer was set.
---@param on boolean
function tasks.trace_timeout(on)
    local origins = on and (timer_origins or {}) or nil
    timer_origins = origins
    skynet.timeout = not origins and plain_timeout or function(delay, callback)
        local id
        id = plain_timeout(delay, function()
            origins[id] = nil
            return callback()
        end)
        origins[id] = debug.traceback(("TIMER %d+%s : "):format(skynet.now(), delay), 2)
        return id
    end
end

return tasks
