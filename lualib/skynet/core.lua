--- What programs take from skynet's core, as far as it means the same here.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

local core = { command = runtime.command, trace = skynet.tracelog }

for name in ("error genid harbor hpc now pack packstring tostring trash unpack"):gmatch "%S+" do
    core[name] = skynet[name]
end

---@param name string
---@param parameter? string|integer
---@return number?
function core.intcommand(name, parameter)
    return tonumber(runtime.command(name, parameter and tostring(parameter)))
end

---@param name string
---@param parameter? string
---@return integer? handle
function core.addresscommand(name, parameter)
    local digits = (runtime.command(name, parameter) or ""):match "^:(%x+)$"
    return digits and tonumber(digits, 16)
end

---@param address skynet.Address
---@param source integer 0 for this service
---@param type integer
---@param session? integer a new one by default
---@param payload skynet.Payload
---@param size? integer
---@return integer? session
function core.redirect(address, source, type, session, payload, size)
    return runtime.redirect(address, source, type, session or skynet.genid(), payload, size)
end

--- `redirect` with this service as the source.
---@param address skynet.Address
---@return integer? session
function core.send(address, ...)
    return core.redirect(address, 0, ...)
end

--- Gives each message to `handler`, which may pass it on with skynet.dispatch_message.
---@param handler skynet.Callback
---@param owns_payloads? boolean not supported
function core.callback(handler, owns_payloads)
    if owns_payloads then
        error("a callback cannot keep its payloads; use skynet.forward_type", 2)
    end
    require("skynet.callback").set(handler)
end

return core
