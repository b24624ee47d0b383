--- The node's first service. It starts the runtime's own, joins the mesh, and starts the program.
local runtime = require "skynet.runtime"
local skynet = require "skynet.manager"

---@async
local function boot()
    skynet.name(".launcher", assert(runtime.launch "snlua launcher"))
    local is_lone = skynet.getenv "harbor" == "0"
    if is_lone and not skynet.getenv "standalone" then
        skynet.setenv("standalone", "true")
    end
    local inspector = not skynet.getenv "command_word1" and skynet.newservice "operate/inspector"
    -- It answers when the node has joined, which `call_timeout` must not cut short.
    skynet.calltimeout(math.huge, assert(runtime.launch "harbor"), "lua")
    if inspector then
        skynet.send(inspector, "lua", "joined")
    end
    skynet.newservice "service_mgr"
    if not is_lone then
        require("skynet.sharedata").await_published()
    end
    skynet.newservice((assert(skynet.getenv "start", "the config has no start service")))
    runtime.set_ready()
end

---@async
skynet.start(function()
    local ok, failure = pcall(boot)
    if not ok then
        runtime.fail((tostring(failure):gsub("^call failed: ", ""):gsub("^skyharbor:%S+ ", "")))
    end
    skynet.exit()
end)
