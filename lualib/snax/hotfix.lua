--- Replaces methods of a running snax service. A local that the patch declares and leaves nil
--- stands for the service's local of that name. A patch that is refused changes nothing.
local read_interface = require "snax.interface"

local CHUNK_NAME = "=patch"

---@alias snax.Upvalue { holder: function, index: integer, name: string, value: any, id: any }

--- The upvalues of the methods, and of the functions from the same files that those reach.
---@param methods snax.Method[]
---@return snax.Upvalue[]
local function upvalues_of(methods)
    local sources, pending, seen, found = { [CHUNK_NAME] = true }, {}, {}, {}
    for _, method in ipairs(methods) do
        if method[4] then
            sources[debug.getinfo(method[4], "S").source] = true
            pending[#pending + 1] = method[4]
        end
    end
    for _, holder in ipairs(pending) do
        local info = debug.getinfo(holder, "Su")
        if not seen[holder] and sources[info.source] and info.what ~= "C" then
            seen[holder] = true
            for index = 1, info.nups do
                local name, value = debug.getupvalue(holder, index)
                local id = debug.upvalueid(holder, index)
                found[#found + 1] =
                    { holder = holder, index = index, name = name, value = value, id = id }
                pending[#pending + 1] = type(value) == "function" and value or nil
            end
        end
    end
    return found
end

--- Maps each upvalue that the patch leaves open to the service's own.
---@param methods snax.Method[]
---@param patch snax.Method[]
---@return table<snax.Upvalue, snax.Upvalue>
local function match_upvalues(methods, patch)
    local by_name, ambiguous, matches = {}, {}, {}
    for _, old in ipairs(upvalues_of(methods)) do
        by_name[old.name] = by_name[old.name] or old
        ambiguous[old.name] = ambiguous[old.name] or by_name[old.name].id ~= old.id
    end
    for _, new in ipairs(upvalues_of(patch)) do
        if new.value == nil then
            if ambiguous[new.name] then
                error(("the service has several locals named %s"):format(new.name), 0)
            end
            matches[new] = by_name[new.name]
        end
    end
    return matches
end

--- Maps each method that the patch replaces to its new function.
---@param methods snax.Method[]
---@param patch snax.Method[]
---@return table<snax.Method, function>
local function match_methods(methods, patch)
    local by_name, matches = {}, {}
    for _, old in ipairs(methods) do
        by_name[old[2] .. "." .. old[3]] = old
    end
    for _, new in ipairs(patch) do
        local name = new[2] .. "." .. new[3]
        if not by_name[name] then
            error(("Patch mismatch: the service has no %s"):format(name), 0)
        end
        matches[by_name[name]] = new[4]
    end
    return matches
end

---@async
---@param methods snax.Method[]
---@param source string
local function apply(methods, source, ...)
    -- The globals that the patch sets as it loads stay here. Its functions get the real ones.
    local scratch = setmetatable({}, { __index = _ENV })
    local chunk = assert(load(source, CHUNK_NAME, "bt", scratch))
    local patch = read_interface("patch", scratch, function() return chunk end)
    local bodies, upvalues = match_methods(methods, patch), match_upvalues(methods, patch)

    debug.setupvalue(chunk, 1, _ENV)
    for new, old in pairs(upvalues) do
        debug.upvaluejoin(new.holder, new.index, old.holder, old.index)
    end
    local finish
    for method, body in pairs(bodies) do
        method[4] = body
        if method[2] == "system" and method[3] == "hotfix" then
            finish = body
        end
    end
    if finish then
        return finish(...)
    end
end

--- Returns as `pcall` does, with the results of the patch's `hotfix(...)`.
---@async
---@param methods snax.Method[]
---@param source string
---@return boolean ok, any ...
return function(methods, source, ...)
    return pcall(apply, methods, source, ...)
end
