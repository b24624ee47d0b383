--- The config text that every node of a test run gets after its own settings.
local arguments = require "skynet.toolkit.arguments"
local files = require "skynet.toolkit.files"
local inspect = require "skynet.toolkit.inspect"
local setup = require "skynet.test.setup"

local function set_of(names)
    local set = {}
    for name in names:gmatch "%S+" do
        set[name] = true
    end
    return set
end

local PATH_KEYS = set_of "luaservice lua_path lua_cpath cpath snax preload lualoader"
--- A test's nodes add these to their own, which find its mocks and its helpers.
local ADDED_KEYS = set_of "luaservice lua_path"
--- What makes a node the one that it is, rather than what its services need.
local NODE_KEYS = set_of [[
    start bootstrap thread harbor address master standalone directory datadir cluster admin daemon
    logger logservice secret secret_file
]]

--- Cases run in folders of their own, so paths must not depend on the working folder.
local function assignment(key, value, root)
    if PATH_KEYS[key] then
        value = value:gsub("[^;]+", function(path)
            return files.resolve(path, root)
        end)
    end
    if ADDED_KEYS[key] then
        return ('%s = (%s or "") .. %s'):format(key, key, setup.literal(";" .. value))
    end
    return ("_ENV[%s] = %s"):format(setup.literal(key), setup.literal(value))
end

local function add_program_config(lines, path, root)
    local config = inspect.config(path)
    if not config.good then
        arguments.refuse("%s", config.problems[1].text)
    end
    for _, key in ipairs(inspect.keys()) do
        if PATH_KEYS[key.name] then
            config.values[key.name] = config.values[key.name] or key.default
        end
    end
    for key, value in pairs(config.values) do
        local line = assignment(key, value, root)
        if ADDED_KEYS[key] then
            lines[#lines + 1] = line
        elseif not NODE_KEYS[key] then
            lines[#lines + 1] = ("if _ENV[%s] == nil then %s end"):format(setup.literal(key), line)
        end
    end
end

---@param options skynet.toolkit.Arguments those of `skyharbor test`
---@param root string
---@return string
return function(options, root)
    local lines = {}
    if options.from then
        add_program_config(lines, options.from, root)
    end
    lines[#lines + 1] = os.getenv "SKYHARBOR_TEST_CONFIG"
    lines[#lines + 1] = options.config
    for _, word in ipairs(options.settings) do
        local key, value = word:match "^(.-)=(.*)$"
        lines[#lines + 1] = assignment(key, value, root)
    end
    return table.concat(lines, "\n")
end
