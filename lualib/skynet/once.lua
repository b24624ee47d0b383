--- Services that are started once under a key, however many ask at the same time. A key is free
--- again when its service has ended or has failed to start.
local runtime = require "skynet.runtime"
local skynet = require "skynet"

---@class skynet.OnceEntry
---@field handle integer?
---@field starting boolean?
---@field failure any
---@field waiters thread[]

---@class skynet.Once
---@field entries table<string, skynet.OnceEntry>
local Once = {}
Once.__index = Once

---@return skynet.Once
function Once.new()
    return setmetatable({ entries = {} }, Once)
end

---@async
---@param key string
---@param entry skynet.OnceEntry
---@param start async fun(...): integer?
function Once:start(key, entry, start, ...)
    entry.starting = true
    local ok, result = pcall(start, ...)
    if ok and result then
        entry.handle = result
        skynet.watch(result, function()
            self:forget(key, result)
        end)
    else
        entry.failure = result or (key .. " exited while starting")
        self.entries[key] = nil
    end
    for _, waiter in ipairs(entry.waiters) do
        skynet.wakeup(waiter)
    end
    entry.waiters = {}
end

--- Frees the key, if it is that of `handle`.
---@param key string
---@param handle integer?
function Once:forget(key, handle)
    if handle and self.entries[key] and self.entries[key].handle == handle then
        self.entries[key] = nil
    end
end

--- The key's service. If it has none, `start(...)` makes it; without `start`, this waits for one.
---@async
---@param key string
---@param start? async fun(...): integer?
---@return integer
function Once:get(key, start, ...)
    local entry = self.entries[key]
    -- A caller may know of the service's end before the watch does.
    if not entry or entry.handle and runtime.is_gone(entry.handle) then
        entry = { waiters = {} }
    end
    self.entries[key] = entry
    if start and not entry.starting then
        self:start(key, entry, start, ...)
    elseif not entry.handle then
        table.insert(entry.waiters, (coroutine.running()))
        local warning = not entry.starting and skynet.timeout(500, function()
            if not entry.starting then
                skynet.error(("still waiting for someone to start the service '%s'"):format(key))
            end
        end)
        skynet.wait()
        skynet.cancel(warning or nil)
    end
    return entry.handle or error(entry.failure, 0)
end

---@return table<string, string> each key's address, or what it waits for
function Once:list()
    local list = {}
    for key, entry in pairs(self.entries) do
        local state = entry.starting and "starting" or "not started"
        list[key] = entry.handle and skynet.address(entry.handle)
            or ("%s, %d waiting"):format(state, #entry.waiters)
    end
    return list
end

return Once
