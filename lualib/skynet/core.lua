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

local successors = { callback = "filter", redirect = "redirect", send = "rawsend or rawcall" }

for name, successor in pairs(successors) do
    core[name] = function()
        error(("skyharbor has no skynet.core.%s; use skynet.%s"):format(name, successor), 2)
    end
end

return core
