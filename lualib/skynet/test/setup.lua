--- Config files for the nodes of a test. What all nodes of a case share is in the keys below, which
--- each node passes on to those that it starts.
local setup = {}

local SERVICE_PLACES = { "?.lua", "service/?.lua", "service/?/main.lua" }
local MODULE_PLACES = { "?.lua", "lib/?.lua", "lualib/?.lua", "lualib/?/init.lua" }

setup.UNSET = "\0unset"

--- test_folder holds the case's files, and test_extra names one with config text for every node.
setup.SHARED_KEYS = { "test_folder", "test_extra", "test_file", "test_root", "test_secret" }

---@return table merged the fields of all, of which the last wins
function setup.merge(...)
    local merged = {}
    for i = 1, select("#", ...) do
        for key, value in pairs(select(i, ...) or {}) do
            merged[key] = value
        end
    end
    return merged
end

--- A value as a config file has it.
---@param value any
---@return string
function setup.literal(value)
    if type(value) == "table" then
        local items = {}
        for i, item in ipairs(value) do
            items[i] = setup.literal(item)
        end
        return "{ " .. table.concat(items, ", ") .. " }"
    end
    return type(value) == "string" and ("%q"):format(value):gsub("%$", "\\036") or tostring(value)
end

---@param settings table<string, any>
---@return string text with a line for each, in order
function setup.assignments(settings)
    local lines = {}
    for key, value in pairs(settings) do
        if value ~= setup.UNSET then
            lines[#lines + 1] = ("%s = %s\n"):format(key, setup.literal(value))
        end
    end
    table.sort(lines)
    return table.concat(lines)
end

local function search_path(folders, patterns)
    local entries = {}
    for _, folder in ipairs(folders) do
        for _, pattern in ipairs(patterns) do
            entries[#entries + 1] = folder .. "/" .. pattern
        end
    end
    return table.concat(entries, ";")
end

--- The text of a node's config file.
---@param shared table<string, string> a value for each of SHARED_KEYS
---@param folder string the node's own
---@param settings? table<string, any>
---@return string
function setup.config_text(shared, folder, settings)
    local folders = { shared.test_file:match "^(.*)/", shared.test_root }
    local all = setup.merge({
        thread = 2,
        start = "test/agent",
        secret = shared.test_secret,
        luaservice = search_path(folders, SERVICE_PLACES),
        lua_path = search_path(folders, MODULE_PLACES),
        test_home = folder,
    }, shared, settings)
    if all.luaservice ~= setup.UNSET then
        all.luaservice = ("%s/services/?.lua;%s"):format(folder, all.luaservice)
    end
    return ("%sinclude %s\n"):format(setup.assignments(all), setup.literal(shared.test_extra))
end

return setup
