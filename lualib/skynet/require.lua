--- The half of `require` for modules that may block: those required after the service has loaded.
local skynet = require "skynet"

local loader = { require = require("skynet.runtime").require }

---@class skynet.Load
---@field thread thread
---@field waiters thread[]
---@field inits function[]
---@field failure any

---@type table<string, skynet.Load>
local loads_by_name = {}
--- The innermost load of each coroutine.
---@type table<thread, skynet.Load>
local loads_by_thread = {}

---@async
---@param name string
---@param load skynet.Load
local function await(name, load)
    local thread = coroutine.running()
    if load.thread == thread then
        error(("circular dependency: '%s' requires itself"):format(name), 0)
    end
    table.insert(load.waiters, thread)
    skynet.wait(thread)
    if load.failure then
        error(("require %s failed: %s"):format(name, tostring(load.failure)), 0)
    end
end

--- Runs a module's chunk once, however many coroutines ask for it meanwhile.
---@async
---@param name string
---@param loaded table<string, any>
---@param chunk function
---@param origin any
---@return any module
---@return any origin
function loader.load(name, loaded, chunk, origin)
    if loads_by_name[name] then
        await(name, loads_by_name[name])
        return loaded[name]
    end
    local thread = coroutine.running()
    local outer, load = loads_by_thread[thread], { thread = thread, waiters = {}, inits = {} }
    loads_by_name[name], loads_by_thread[thread] = load, load
    local finished = false
    local _ <close> = setmetatable({}, {
        __close = function(_, failure)
            loads_by_name[name], loads_by_thread[thread] = nil, outer
            load.failure = not finished and (failure or "its coroutine was killed")
            for _, waiter in ipairs(load.waiters) do
                skynet.wakeup(waiter)
            end
        end,
    })
    local module = chunk(name, origin)
    for _, init in ipairs(load.inits) do
        init()
    end
    if module == nil then
        module = loaded[name] == nil or loaded[name]
    end
    loaded[name], finished = module, true
    return module, origin
end

--- skynet.init after loading: `init` runs when the module being required has, or else at once.
---@async
---@param init function
function loader.init(init)
    local load = loads_by_thread[coroutine.running()]
    if load then
        table.insert(load.inits, init)
    else
        init()
    end
end

return loader
