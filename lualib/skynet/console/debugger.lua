--- The console's `debug` command, inside the service that it examines. Only the request that is
--- being stepped through stops; the service goes on with the others.
local skynet = require "skynet"
local socket = require "skynet.socket"
local harmless = require("skynet.console.text").harmless
local set_decider = require "skynet.console.stepping"

--- Where a request has stopped.
---@class console.Stop
---@field thread thread
---@field where string
---@field depth integer
---@field locals table<string, integer> their numbers, by name
---@field command "s"|"n"|"c"|nil how it is to go on

local debugger = {}

---@type integer? the operator's socket
local terminal
---@type console.Stop?
local stop
---@type fun()? takes the watch off
local unwatch

---@async
local function show(...)
    local words = table.pack(...)
    for i = 1, words.n do
        words[i] = tostring(words[i])
    end
    if terminal then
        socket.write(terminal, harmless(table.concat(words, "\t")) .. "\n")
    end
end

---@async
local function prompt()
    if terminal then
        socket.write(terminal, (stop and stop.where or skynet.address(skynet.self())) .. ">")
    end
end

--- Describes the function that a hook has interrupted. This is done in the hook, because Lua
--- before 5.4.7 is an instruction behind once it has yielded.
---@param line integer
---@return console.Stop? stop nil in the runtime's own code
local function describe(line)
    local LEVEL = 3
    local file = debug.getinfo(LEVEL, "S").short_src
    if file:find "^skyharbor:lualib/" then
        return nil
    end
    local locals, depth, index = {}, LEVEL, 1
    while debug.getlocal(LEVEL, index) do
        locals[debug.getlocal(LEVEL, index)], index = index, index + 1
    end
    while debug.getinfo(depth + 1, "") do
        depth = depth + 1
    end
    local where = ("%s(%d)"):format(file, line)
    return { thread = coroutine.running(), where = where, depth = depth, locals = locals }
end

--- Runs a request in a coroutine that stops at its lines. Its other yields are the runtime's.
---@async
---@param dispatch function
local function step_through(dispatch, ...)
    local thread, deepest, session, reached = coroutine.create(dispatch), math.huge, terminal, nil
    local _ <close> = setmetatable({}, { __close = function() coroutine.close(thread) end })
    set_decider(thread, function(line)
        local here = terminal == session and describe(line)
        reached = here and here.depth <= deepest and here or nil
        return reached ~= nil
    end)
    local ok, err = coroutine.resume(thread, ...)
    while coroutine.status(thread) ~= "dead" do
        local here = reached
        if here then
            stop, reached = here, nil
            prompt()
            while not here.command do
                skynet.wait(here)
            end
            deepest = here.command == "n" and here.depth or math.huge
            if here.command == "c" then
                set_decider(thread, nil)
                session = nil
            end
        else
            coroutine.yield()
        end
        ok, err = coroutine.resume(thread)
    end
    if session == terminal then
        prompt()
    end
    if not ok then
        error(debug.traceback(thread, err), 0)
    end
end

--- Stops at the next request of that protocol for which `condition(session, source, ...)` holds.
---@param protocol string
---@param condition function?
local function watch(protocol, condition)
    if unwatch then
        unwatch()
    end
    local dispatch = skynet.dispatch(protocol) or error("nothing dispatches " .. protocol, 0)
    function unwatch()
        unwatch = nil
        skynet.dispatch(protocol, dispatch)
    end
    ---@async
    skynet.dispatch(protocol, function(...)
        -- A mistake in the condition must not fail the service's requests.
        local ok, matches = pcall(condition or function() return true end, ...)
        if not (ok and matches and unwatch) then
            return dispatch(...)
        end
        unwatch()
        return step_through(dispatch, ...)
    end)
end

--- The stopped function's upvalue of that name.
---@param stopped console.Stop
---@param name string
---@return function holder, integer? index
local function find_upvalue(stopped, name)
    local info = debug.getinfo(stopped.thread, 0, "fu")
    for index = 1, info.nups do
        if debug.getupvalue(info.func, index) == name then
            return info.func, index
        end
    end
    return info.func
end

local function read_variable(_, name)
    if not stop then
        return _G[name]
    elseif stop.locals[name] then
        return (select(2, debug.getlocal(stop.thread, 0, stop.locals[name])))
    end
    local holder, index = find_upvalue(stop, name)
    if index then
        return (select(2, debug.getupvalue(holder, index)))
    end
    return name == "_CO" and stop.thread or _G[name]
end

local function write_variable(_, name, value)
    if stop and stop.locals[name] then
        debug.setlocal(stop.thread, 0, stop.locals[name], value)
        return
    elseif stop then
        local holder, index = find_upvalue(stop, name)
        if index then
            debug.setupvalue(holder, index, value)
            return
        end
    end
    _G[name] = value
end

local scope = setmetatable(
    { print = show, watch = watch },
    { __index = read_variable, __newindex = write_variable }
)

---@param command "s"|"n"|"c"
local function go_on(command)
    local stopped = stop
    if stopped then
        stop, stopped.command = nil, command
        skynet.wakeup(stopped)
    end
end

---@async
---@param id integer the operator's socket
function debugger.attach(id)
    assert(not terminal or terminal == id, "Already in debug mode")
    terminal = id
    prompt()
end

--- Does nothing unless `id` is attached.
---@param id integer
function debugger.detach(id)
    if terminal == id then
        terminal = nil
        go_on "c"
        if unwatch then
            unwatch()
        end
    end
end

--- Runs a line of the operator's: a step, an expression or a statement.
---@async
---@param line string
function debugger.run(line)
    if stop and (line == "s" or line == "n") then
        return go_on(line --[[@as "s"|"n"]]) -- the next stop prompts
    elseif stop and line == "c" then
        go_on "c"
    else
        local chunk, err = load("return " .. line, "=debug", "t", scope)
        if not chunk then
            chunk, err = load(line, "=debug", "t", scope)
        end
        local results = chunk and table.pack(pcall(chunk)) or { false, err, n = 2 }
        if results.n > 1 then
            show(table.unpack(results, 2, results.n))
        end
    end
    prompt()
end

return debugger
