--- Checks the files that configs lead to: that those they name exist, and that all of them compile.
local files = require "skynet.toolkit.files"
local inspect = require "skynet.toolkit.inspect"
local system = require "skynet.toolkit.system"

-- A path such as "./?.lua" reaches everything below the working folder.
local DEEPEST_FOLDER = 4

local function each_template(path)
    return path:gmatch "[^;]+"
end

local function finds(template, name)
    return system.kind((template:gsub("%?", function() return name end))) == "file"
end

local function has_service(config, name)
    for template in each_template(config.values.luaservice) do
        if finds(template, name) then
            return true
        end
    end
    return system.built_in_files("service/" .. name .. ".lua")[""] ~= nil
end

local function check_named_files(config, report)
    local values, origins = config.values, config.origins
    local usual_boot = (values.bootstrap or "snlua bootstrap") == "snlua bootstrap"
    local services = {
        start = usual_boot and (values.start or "main"),
        logger = values.logservice == "snlua" and values.logger,
        bootstrap = values.bootstrap and values.bootstrap:match "^snlua%s+(.*)",
    }
    for _, key in ipairs { "start", "logger", "bootstrap" } do
        local name = services[key] and services[key]:match "%S+"
        if name and not has_service(config, name) then
            report("error", "%s: the %s service %q is not on luaservice (%s)",
                origins[key] or config.path, key, name, values.luaservice)
        end
    end
    -- A loader of the program's own may take a list.
    local has_preloads = values.lualoader and values.preload and values.preload:find ";"
    if values.preload and not has_preloads and system.kind(values.preload) ~= "file" then
        report("error", "%s: preload is %q, and there is no such file",
            origins.preload, values.preload)
    end
    local log_file = (values.logservice or "logger") == "logger" and values.logger
    for key, path in pairs { logger = log_file or nil, daemon = values.daemon } do
        if system.kind(files.folder_of(path)) ~= "folder" then
            report("error", "%s: %s is %q, and there is no such folder", origins[key], key, path)
        end
    end
end

--- A node passes over a string that is no address, and refuses the file for any other mistake.
local function check_cluster_file(config, report)
    local path = config.values.cluster
    local nodes, mistake = inspect.table(path)
    if not nodes then
        return report("error", "%s: cluster: %s", config.origins.cluster, mistake)
    end
    for name, value in pairs(nodes) do
        local problem = inspect.listing_problem { [name] = value }
        if problem and type(value) == "string" then
            report("warning", "%s: %s; it stays unlisted", path, problem)
        elseif problem then
            report("error", "%s: %s", path, problem)
        end
    end
end

--- Calls `visit` with each file that a template could stand for, and the name that would find it.
local function each_match(template, visit)
    local before, after = template:match "^([^?]*)%?([^?]*)$"
    local function walk(folder, depth)
        local listed, names = pcall(system.list, folder == "" and "." or folder)
        for _, name in ipairs(listed and names or {}) do
            local path = folder .. name
            if name:find "^%." then
                goto next
            elseif system.kind(path) == "folder" and depth < DEEPEST_FOLDER then
                walk(path .. "/", depth + 1)
            elseif path:sub(1, #before) == before and path:sub(-#after) == after then
                visit(path, path:sub(#before + 1, -#after - 1))
            end
            ::next::
        end
    end
    if after and after:find "%.lua$" then
        walk(before:match "^.*/" or "", 0)
    end
end

local built_in_modules = system.built_in_files "lualib/"
local built_in_services = system.built_in_files "service/"
local REPLACEABLE = { console = true, debug_console = true, gate = true }

--- For each path: whether a name is never looked for there, and a file that only skynet's tree has.
local SEARCHES = {
    {
        key = "luaservice",
        landmark = "cdummy",
        ours = built_in_services,
        is_ours = function(name)
            return built_in_services[name .. ".lua"] and not REPLACEABLE[name]
        end,
    },
    {
        key = "lua_path",
        landmark = "skynet/remotedebug",
        ours = built_in_modules,
        is_ours = function(name)
            return system.is_built_in_library((name:gsub("/", ".")))
                or name:find "^skynet/" and built_in_modules[name .. ".lua"]
        end,
    },
}

---@param configs skynet.toolkit.Config[]
---@param report fun(level: string, format: string, ...)
return function(configs, report)
    local seen, walked = {}, {}

    local function compile(path)
        local absolute = system.kind(path) == "file" and system.absolute(path)
        if not absolute or seen[absolute] then
            return
        end
        seen[absolute] = true
        local source = files.read_source(path) or ""
        local compiled, problem = load(source, "=")
        -- A file in the config language may hold $NAME, which is not Lua.
        if not compiled and not (source:find "%$[%a_]" and inspect.table(path)) then
            report("error", "%s%s", path, problem)
        end
    end

    local function walk(search, template)
        if walked[search.key .. template] then
            return
        end
        walked[search.key .. template] = true
        local is_programs = template:find "%?%.lua$" and not finds(template, search.landmark)
        each_match(template, function(path, name)
            if not search.is_ours(name) then
                compile(path)
            elseif is_programs and files.read_source(path) ~= search.ours[name .. ".lua"] then
                report("warning", "%s is never read: %s is built in", path, (name:gsub("/", ".")))
            end
        end)
    end

    for _, config in ipairs(configs) do
        if system.kind(config.path) then
            seen[system.absolute(config.path)] = true
        end
    end
    for _, config in ipairs(configs) do
        local values = config.values
        if values.luaservice then -- or else the file did not run to its end
            check_named_files(config, report)
            if values.cluster then
                check_cluster_file(config, report)
            end
            compile(values.preload or "")
            for _, search in ipairs(SEARCHES) do
                for template in each_template(values[search.key]) do
                    walk(search, template)
                end
            end
        end
    end
end
