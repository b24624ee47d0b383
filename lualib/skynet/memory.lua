--- Memory figures, in bytes. A service's figure is that of its Lua state, or its share of a pool.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

local memory = {}

---@return table<integer, integer> bytes by handle
function memory.info()
    local info = {}
    for handle, service in pairs(runtime.services()) do
        info[handle] = service.memory
    end
    return info
end

--- The resident size of the process.
---@return integer
function memory.total()
    local status <close> = assert(io.open "/proc/self/status")
    return tonumber(status:read("a"):match "VmRSS:%s*(%d+)") * 1024
end

--- The number of services that hold memory. Allocations are not counted one by one.
---@return integer
function memory.block()
    local count = 0
    for _, bytes in pairs(memory.info()) do
        count = count + (bytes > 0 and 1 or 0)
    end
    return count
end

---@return integer bytes of this Lua state, which for a pooled service is the whole pool's
function memory.current()
    return math.floor(collectgarbage "count" * 1024)
end

--- Logs each service's figure.
function memory.dump()
    for handle, bytes in pairs(memory.info()) do
        skynet.error(("%s -> %d KiB"):format(skynet.address(handle), bytes // 1024))
    end
end

function memory.dumpinfo()
    skynet.error(("resident: %d KiB"):format(memory.total() // 1024))
end

---@return table<string, integer>
function memory.jestat()
    return { ["stats.resident"] = memory.total() }
end

for _, name in ipairs { "mallctl", "dumpheap", "profactive" } do
    memory[name] = function()
        error(("memory.%s needs jemalloc, and skyharbor uses mimalloc"):format(name), 2)
    end
end

return memory
