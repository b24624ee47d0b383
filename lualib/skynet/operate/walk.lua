--- Goes through every reference that this service holds, nearest to the roots first.
local core = require "skynet.operate.core"

local getupvalue, getlocal, getinfo = debug.getupvalue, debug.getlocal, debug.getinfo
local OBJECT = { table = true, ["function"] = true, thread = true, userdata = true }
local LIBRARIES = { "coroutine", "debug", "io", "math", "os", "string", "table", "utf8" }

--- `how` tells what `key` is: that of a "field", the "key" itself, the number of an "upvalue" or a
--- "uservalue", or { level, index } for a "local"; a "metatable" and a "frame" have none.
---@alias skynet.operate.Visit fun(holder: any, how: string, key: any, value: any, name: string?)

---@type table<string, fun(object: any, reach: skynet.operate.Visit)>
local open = {}

function open.table(object, reach)
    local metatable = debug.getmetatable(object)
    -- Only shared data hides its metatable so. It is not this service's, and is constant.
    if metatable and getmetatable(object) == nil then
        return
    end
    for key, value in next, object do
        reach(object, "field", key, value)
        if OBJECT[type(key)] then
            reach(object, "key", key, key)
        end
    end
    reach(object, "metatable", nil, metatable)
end

open["function"] = function(object, reach)
    for index = 1, getinfo(object, "u").nups do
        local name, value = getupvalue(object, index)
        reach(object, "upvalue", index, value, name)
    end
end

function open.thread(object, reach)
    for level = 0, math.huge do
        local frame = getinfo(object, level, "f")
        if not frame then
            return
        end
        reach(object, "frame", level, frame.func)
        for index = 1, math.huge do
            local name, value = getlocal(object, level, index)
            if not name then
                break
            end
            reach(object, "local", { level, index }, value, name)
        end
    end
end

function open.userdata(object, reach)
    for index = 1, math.huge do
        local value, exists = debug.getuservalue(object, index)
        if not exists then
            return
        end
        reach(object, "uservalue", index, value)
    end
end

--- Calls `visit` for each reference that is not nil. It does not yield.
---@param visit skynet.operate.Visit
---@param passed_over? any[] objects that are not to be entered
return function(visit, passed_over)
    local references, is_pooled = core.references()
    local registry = debug.getregistry()
    local queue, last, seen = {}, 0, { [coroutine.running()] = true, [registry] = true }
    for _, object in ipairs(passed_over or {}) do
        seen[object] = true
    end
    for _, name in ipairs(is_pooled and LIBRARIES or {}) do
        seen[package.loaded[name] or seen] = true
    end
    local function reach(holder, how, key, value, name)
        if value ~= nil then
            visit(holder, how, key, value, name)
        end
        if OBJECT[type(value)] and not seen[value] then
            last = last + 1
            seen[value], queue[last] = true, value
        end
    end
    for _, reference in ipairs(references) do
        reach(registry, "field", reference, registry[reference])
    end
    local at = 0
    local function drain()
        while at < last do
            at = at + 1
            open[type(queue[at])](queue[at], reach)
        end
    end
    drain()
    -- What C modules hold. In a pool, that may as well be a neighbour's.
    if not is_pooled then
        open.table(registry, reach)
        drain()
    end
end
