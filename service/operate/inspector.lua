--- ".inspector": answers the operator's commands for this node, and passes them on to the others.
--- Each area's module is loaded when it is first asked for.
local control = require "skynet.operate.control"
local skynet = require "skynet.manager"

local AREAS = {
    mesh = { "everywhere", "at", "joined", "life" },
    figures = { "summary", "services", "names", "groups" },
    actions = { "call", "kill", "data_get", "data_set", "data_push" },
    diagnosis = {
        "waits", "identify", "locate", "commands", "heap", "profile", "note_sample",
        "arm_trace", "disarm_trace", "trace_steps", "note_step",
    },
    reload = { "prepare_reload", "commit_reload" },
}

---@type table<string, string>
local area_of = {}
for area, commands in pairs(AREAS) do
    for _, command in ipairs(commands) do
        area_of[command] = "skynet.operate." .. area
    end
end

--- Those that services send without being asked get their source first.
---@async
local function dispatch(_, source, command, ...)
    local area = area_of[command] or error("no command " .. tostring(command), 0)
    local handler = require(area)[command]
    if command:find "^note_" then
        return handler(source, ...)
    end
    -- An operator's mistake is for the operator to see, and not for the log.
    skynet.response()(pcall(handler, ...))
end

---@async
skynet.start(function()
    skynet.dispatch("lua", dispatch)
    skynet.register ".inspector"
    local listens, problem = pcall(control.listen)
    if not listens then
        require("skynet.logging").warning("there is no control socket:", problem)
    end
    if skynet.getenv "admin" then
        require("skynet.operate.admin").start(assert(skynet.getenv "admin"))
    end
end)
