--- Read-only tables that all services of a node share. Unlike sharedata, a table that a service
--- holds changes only when that service calls `update`.
local core = require "skynet.sharedata.core"
local source = require "skynet.sharedata.source"

local sharetable = {}

local RULES = { must_return = true, takes_functions = true }
local WEAK_VALUES = { __mode = "v" }

--- The versions of which this service still holds some table, by name and serial.
---@type table<string, table<integer, skynet.sharedata.View>>
local held = {}

--- Returns the view through which this service reads the same version as `view`.
local function hold(name, view)
    held[name] = held[name] or setmetatable({}, WEAK_VALUES)
    local serial = core.serial(view)
    local known = held[name][serial]
    if known then
        core.close(view)
        return known
    end
    held[name][serial] = view
    return view
end

--- The newest versions, all as of one instant, by the names as they were given.
local function newest(given)
    local names, views = {}, {}
    for i, name in ipairs(given) do
        names[i] = source.name(name)
    end
    for i, view in ipairs(core.fetch("sharetable", names)) do
        views[given[i]] = view and hold(names[i], view) or nil
    end
    return views
end

--- Loads several names at one instant, or none after an error. Each value is a table, Lua source,
--- or "@" and the path of a file.
---@async
---@param values table<string, table|string>
function sharetable.loadall(values, ...)
    local names, views = {}, {}
    for name, value in pairs(values) do
        names[#names + 1] = source.name(name)
        views[#names] = source.prepare(RULES, names[#names], value, ...)
    end
    core.change("sharetable", "replace", names, views)
    for _, view in ipairs(views) do
        core.close(view)
    end
end

--- Shares the table that a file returns, under the file's path.
---@async
---@param path string
---@param ... any arguments for the file
function sharetable.loadfile(path, ...)
    sharetable.loadall({ [source.name(path)] = "@" .. path }, ...)
end

---@async
---@param name string
---@param text string Lua source that returns a table
---@param ... any arguments for the source
function sharetable.loadstring(name, text, ...)
    assert(type(text) == "string", "sharetable.loadstring takes source text")
    sharetable.loadall({ [source.name(name)] = text }, ...)
end

---@async
---@param name string
---@param value table
function sharetable.loadtable(name, value)
    assert(type(value) == "table", "sharetable.loadtable takes a table")
    sharetable.loadall { [source.name(name)] = value }
end

--- The newest versions of the names, or of all, as of one instant. Unknown names are left out.
---@param names? string[]
---@return table<string, table>
function sharetable.queryall(names)
    local roots = {}
    for name, view in pairs(newest(names or { core.names "sharetable" })) do
        roots[name] = core.root(view)
    end
    return roots
end

--- The newest version.
---@param name string
---@return table?
function sharetable.query(name)
    return sharetable.queryall { name }[name]
end

--- Brings every table of these names that this service holds to the newest version. One whose path
--- is gone keeps its contents.
---@param ... string
function sharetable.update(...)
    for name, target in pairs(newest { ... }) do
        local versions = held[source.name(name)]
        for serial, view in pairs(versions) do
            if view ~= target and core.move(view, target) then
                versions[serial] = nil
            end
        end
    end
end

return sharetable
