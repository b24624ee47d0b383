--- ".launcher": lists, measures and kills the services that programs have started, and runs their
--- shutdown hooks. skynet.newservice itself does not come this way.
local runtime = require "skynet.runtime"
local skynet = require "skynet.manager"

local HANDLE_COUNTER = 0xffffff

--- Each gets the source first.
---@type table<string, async fun(source: integer, ...): any>
local commands = {}

--- The responses for C services that have yet to say that they are up, by handle.
---@type table<integer, function>
local starting = {}

--- The services that have shutdown hooks.
---@type table<integer, true>
local hooked = {}

---@param only? integer
---@return table<integer, string> launch lines by handle
local function launched(only)
    local lines, logger = {}, skynet.localname ".logger"
    for handle, service in pairs(runtime.services(only)) do
        lines[handle] = service.listed and handle ~= logger and service.line or nil
    end
    return lines
end

--- Asks every service, and gives what `format` makes of each answer, by address.
---@async
---@param command string
---@param timeout number?
---@param format fun(answer: any, line: string): any
---@return table<string, any>
local function survey(command, timeout, format)
    local lines, requests, answers = launched(), skynet.request(), {}
    for handle, line in pairs(lines) do
        answers[handle] = line:find "^snlua " and requests:add { handle, "debug", command }
            and "TIMEOUT" or nil
    end
    for request, reply in requests:select(timeout) do
        answers[request[1]] = reply and reply[1] or "ERROR"
    end
    local result = {}
    for handle, answer in pairs(answers) do
        result[skynet.address(handle)] = format(answer, lines[handle])
    end
    return result
end

function commands.LIST()
    local list = {}
    for handle, line in pairs(launched()) do
        list[skynet.address(handle)] = line
    end
    return list
end

---@async
function commands.STAT(_, timeout)
    return survey("STAT", timeout, function(stat)
        return stat
    end)
end

---@async
function commands.MEM(_, timeout)
    return survey("MEM", timeout, function(kib, line)
        return (type(kib) == "number" and "%.2f Kb (%s)" or "%s (%s)"):format(kib, line)
    end)
end

---@async
function commands.GC(source, timeout)
    for handle, line in pairs(launched()) do
        if line:find "^snlua " then
            skynet.send(handle, "debug", "GC")
        end
    end
    return commands.MEM(source, timeout)
end

function commands.KILL(_, address)
    local handle = tonumber(address) or tonumber(address:match "^:(%x+)" or "", 16)
        or skynet.localname(address)
    local line = handle and launched(handle)[handle]
    skynet.kill(address)
    return { [skynet.address(address)] = tostring(line) }
end

--- Services leave the list by themselves, and nobody here waits for a Lua service's start.
function commands.REMOVE() end
function commands.QUERY() end

---@param handle integer
---@param ok boolean
local function confirm(handle, ok)
    local respond = starting[handle]
    starting[handle] = nil
    return respond and respond(ok, ok and handle or "the service failed to start")
end

function commands.LAUNCHOK(source)
    confirm(source, true)
end

function commands.ERROR(source)
    confirm(source, false)
end

---@async
function commands.LAUNCH(_, module, ...)
    if module == "snlua" then
        return skynet.newservice(...)
    end
    local handle = assert(runtime.launch(table.concat({ module, ... }, " "), true))
    starting[handle] = skynet.response()
    skynet.watch(handle, function()
        confirm(handle, false)
    end)
end

---@async
function commands.LOGLAUNCH(...)
    local handle = commands.LAUNCH(...)
    if handle then
        runtime.command("LOGON", skynet.address(handle))
    end
    return handle
end

function commands.ONSHUTDOWN(source)
    if not hooked[source] then
        hooked[source] = true
        skynet.watch(source, function()
            hooked[source] = nil
        end)
    end
end

---@async
---@param seconds number
local function run_shutdown_hooks(seconds)
    local handles, counter = {}, runtime.handle_counter()
    for handle in pairs(hooked) do
        handles[#handles + 1] = handle
    end
    -- The newest first, wherever the counter has wrapped.
    table.sort(handles, function(a, b)
        return (counter - a) & HANDLE_COUNTER < (counter - b) & HANDLE_COUNTER
    end)
    local deadline = skynet.now() + seconds * 100
    for i, handle in ipairs(handles) do
        local left = deadline - skynet.now()
        local ok, failure = pcall(skynet.calltimeout, left, handle, "debug", "SHUTDOWN")
        if not ok and skynet.now() >= deadline - 1 then
            local report = "shutdown_timeout has passed, with %d more services to go: %s"
            return skynet.error(report:format(#handles - i, failure))
        end
    end
end

skynet.register_protocol {
    name = "text",
    id = skynet.PTYPE_TEXT,
    unpack = skynet.tostring,
    dispatch = function(_, source, text)
        confirm(source, text == "")
    end,
}

skynet.dispatch("lua", function(_, source, name, ...)
    local command = commands[name:upper()]
    local result = command and command(source, ...)
    if skynet.context() then
        skynet.retpack(result or not command and { "Unknown command" } or nil)
    end
end)

---@async
skynet.start(function()
    skynet.fork(function()
        local seconds = runtime.await_stop()
        local _ <close> = setmetatable({}, { __close = runtime.finish_stop })
        run_shutdown_hooks(seconds)
    end)
end)
