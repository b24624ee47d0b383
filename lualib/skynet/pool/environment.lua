--- Runs once in a pool's state, whose own globals are the model for each service's. Returns a
--- function that makes a service's globals, `package` and `package.loaded`.
local searchers, unpack = package.searchers, table.unpack

--- A constructor fills a table several times faster than a loop over the model would.
---@param model table<string, any>
---@return fun(): table
local function copier(model)
    local names, fields, values = {}, {}, {}
    for key, value in pairs(model) do
        local at = #values + 1
        names[at], fields[at], values[at] = "v" .. at, ("[%q] = v%d"):format(key, at), value
    end
    local source = "local %s = ... return function() return { %s } end"
    return load(source:format(table.concat(names, ","), table.concat(fields, ",")))(unpack(values))
end

local new_globals, new_package, new_loaded = copier(_G), copier(package), copier(package.loaded)

return function()
    local globals, own_package, loaded = new_globals(), new_package(), new_loaded()
    globals._G, globals.package = globals, own_package
    loaded._G, loaded.package = globals, own_package
    own_package.loaded, own_package.preload = loaded, {}
    own_package.searchers = { unpack(searchers) }
    return globals, own_package, loaded
end
