--- ".inspector": answers the operator's commands for this node, and passes them on to the others.
--- Each area's module is loaded when it is first asked for.
local control = require "skynet.operate.control"
local skynet = require "skynet.manager"

local AREAS = {
    mesh = { "everywhere", "at", "joined", "life" },
    figures = { "summary", "services", "names", "groups" },
    actions = { "call", "kill", "data_get", "data_set", "data_push" },
    waits = { "waits", "identify" },
    diagnosis = {
        "locate", "commands", "heap", "profile", "note_sample",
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

--- The reply is true and one result, or false and the cause. What services send without being
--- asked has no reply, and gets their source first.
---@async
local function dispatch(_, source, command, ...)
    local area = area_of[command] or error("no command " .. tostring(command), 0)
    local handler = require(area)[command]
    if command:find "^note_" then
        return handler(source, ...)
    end
    -- An operator's mistake is for the operator to see, and not for the log.
    local ok, result = pcall(handler, ...)
    if ok then
        return skynet.retpack(true, result)
    end
    skynet.retpack(false, (tostring(result):gsub("^skyharbor:%S+:%d+: ", "")))
end

---@async
skynet.start(function()
    skynet.dispatch("lua", dispatch)
    skynet.register ".inspector"
    local listens, problem = pcall(control.listen)
    if not listens then
        require("skynet.logging").warning("there is no control socket:", problem)
    end
    local admin_address = require("skynet.operate.core").admin_address()
    if admin_address then
        require("skynet.operate.admin").start(admin_address)
    end
end)
