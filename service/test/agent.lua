-- The start service of a node under `skyharbor test`. With `test_driver` set, it runs `test_case`
-- or lists the cases of the file. Otherwise it runs the functions that its parent sends.
local skynet = require "skynet"
local cases = require "skynet.test.cases"
local process = require "skynet.toolkit.process"
local ship = require "skynet.test.ship"
local system = require "skynet.toolkit.system"

local function without_own_frames(traceback)
    return (tostring(traceback):gsub("\n\t[^\n]*test/agent%.lua.*", ""))
end

---@async
local function attempt(f)
    local ok, problem = xpcall(f, debug.traceback)
    if not ok then
        process.note_parent("failed", without_own_frames(problem))
    end
    return ok
end

local function write_out()
    io.stdout:flush()
    system.drain_log()
end

local finishing = false
local body ---@type thread? the case's coroutine, until it has ended

---@async
local function finish()
    if finishing then
        return
    end
    finishing = true
    if body then
        process.note_parent("waiting", without_own_frames(debug.traceback(body)))
    end
    while #cases.deferred > 0 do
        attempt(table.remove(cases.deferred))
    end
    require("skynet.test.program").kill_all()
    write_out()
    process.note_parent "done"
end

---@async
local function run_file()
    -- Under the name that the user gave, so that errors are short and can be clicked on.
    local path, root = assert(skynet.getenv "test_file"), skynet.getenv "test_root" .. "/"
    local name = path:sub(1, #root) == root and path:sub(#root + 1) or path
    local source = require("skynet.toolkit.files").read_source(path)
    assert(load(assert(source, "cannot read " .. name), "@" .. name, "t", _G))()
    local case = skynet.getenv "test_case"
    if case then
        assert(cases.bodies[case], "the file no longer declares this case")()
    else
        process.note_parent("cases", ship.pack(cases.declared))
    end
end

--- Closed however the body ends, even by the exit of this service.
local exit_guard = setmetatable({}, {
    __close = function()
        if body then
            process.note_parent("failed", "the case's own service has exited")
            process.note_parent "done"
        end
    end,
})

---@async
local function drive()
    local _ <close> = exit_guard
    body = coroutine.running()
    attempt(run_file)
    body = nil
    finish()
end

local function call(f, ...)
    return f(...)
end

---@async
local function run_function(bytes)
    local number, at = string.unpack("I4", bytes)
    local ok, result = pcall(function()
        return ship.pack(pcall(call, ship.unpack(bytes:sub(at))))
    end)
    write_out()
    result = ok and result or ship.pack(false, result)
    process.note_parent("result", string.pack("I4", number) .. result)
end

skynet.start(function()
    process.listen_to_parent(function(verb, bytes)
        skynet.fork(verb == "run" and run_function or finish, bytes)
    end)
    -- A timer, so that the start has been acknowledged before the test begins.
    skynet.timeout(0, function()
        process.note_parent "ready"
        if skynet.getenv "test_driver" then
            drive()
        end
    end)
end)
