--- A reload on this node, in two steps, so that the operator's command can have every node prepare
--- before any changes anything.
local core = require "skynet.operate.core"
local diagnosis = require "skynet.operate.diagnosis"
local figures = require "skynet.operate.figures"
local files = require "skynet.toolkit.files"
local make_plan = require "skynet.operate.reload.plan"
local sharedata = require "skynet.sharedata"
local skynet = require "skynet"
local system = require "skynet.toolkit.system"

local reload = {}

local SECONDS_EACH = 10
local UNREACHED = "a service is stuck or paused, and keeps the old code if it has the file"

--- The texts that have been prepared, by name and then by path.
---@type table<string, table<string, string>>
local prepared = {}

--- The files that `name` would be as a path, a service and a module.
---@param name string
---@return string[]
local function usual_paths(name)
    local paths = {}
    local function add(patterns, stem)
        for pattern in patterns:gmatch "[^;]+" do
            paths[#paths + 1] = pattern:gsub("%?", (stem:gsub("%%", "%%%%")))
        end
    end
    add("?;./?;" .. skynet.getenv "luaservice", name)
    add(skynet.getenv "lua_path", (name:gsub("%.", "/")))
    return paths
end

---@param path string
---@return string? real_path nil when there is no such file
local function real_path(path)
    return system.kind(path) == "file" and system.absolute(path) or nil
end

--- The loaded files that the operator means: the usual ones, however their paths are written, or
--- else those that end so.
---@param name string
---@param paths table<string, true> all that contain its last word
---@return table<string, true>
local function choose(name, paths)
    local chosen, usual = {}, {}
    for _, path in ipairs(usual_paths(name)) do
        usual[real_path(path) or path] = true
    end
    for path in pairs(paths) do
        chosen[path] = usual[real_path(path) or path]
    end
    local ending = "/" .. name:gsub("%.lua$", ""):gsub("%.", "/") .. ".lua"
    for path in pairs(not next(chosen) and paths or {}) do
        chosen[path] = path:sub(-#ending) == ending or nil
    end
    return chosen
end

---@class skynet.reload.Group
---@field path string
---@field text string
---@field handles integer[]

---@alias skynet.reload.Groups { [integer]: skynet.reload.Group, unanswered: integer }

--- The instances that have loaded the file, in groups that run one version of it.
---@async
---@param name string
---@return skynet.reload.Groups
local function find_groups(name)
    local last_word = name:gsub("%.lua$", ""):match "[^./]*$"
    local rows, unanswered = figures.gather(core.survey("files", figures.find(), last_word), 200)
    local paths, texts, by_version, groups = {}, {}, {}, {}
    for _, row in ipairs(rows) do
        paths[row[2]], texts[row[3]] = true, texts[row[3]] or row[5]
    end
    local chosen = choose(name, paths)
    for _, row in ipairs(rows) do
        local handle, path, version, is_mixed = table.unpack(row)
        if chosen[path] and is_mixed then
            error(
                ("%s has loaded two versions of %s by itself, so nothing can be matched"):format(
                    skynet.address(handle),
                    path
                ),
                0
            )
        elseif chosen[path] then
            if not by_version[version] then
                by_version[version] = { path = path, text = texts[version], handles = {} }
                groups[#groups + 1] = by_version[version]
            end
            table.insert(by_version[version].handles, handle)
        end
    end
    groups.unanswered = unanswered
    return groups
end

--- Raises unless it compiles.
---@param path string
---@return string
local function read_source(path)
    local text = files.read_source(path) or error("cannot read " .. path, 0)
    if not text:find "%S" then
        error(path .. " is empty, as a copy that has failed leaves it", 0)
    end
    local chunk, mistake = load(text, "@" .. path, "t")
    return chunk and text or error(mistake, 0)
end

---@class skynet.reload.Report
---@field total integer
---@field done integer
---@field notes table<string, integer> how many instances each is true of
---@field errors table<string, integer>
---@field is_found? boolean the file is loaded, or could be
---@field applied? boolean

---@async
---@param groups skynet.reload.Groups
---@param texts table<string, string>
---@param step string
---@param versions table<string, integer>
---@return skynet.reload.Report
local function run(groups, texts, step, versions)
    local report = { total = 0, done = 0, notes = {}, errors = {} }
    local function count(counts, text)
        counts[text] = (counts[text] or 0) + 1
    end
    for _, group in ipairs(groups) do
        local plan = make_plan(group.path, group.text, texts[group.path])
        local results, errors = diagnosis.ask_inside(
            group.handles,
            SECONDS_EACH,
            "reload",
            sharedata.freeze(plan),
            step,
            versions[group.path]
        )
        for _, result in pairs(results) do
            report.total, report.done = report.total + 1, report.done + (result.refusal and 0 or 1)
            if result.refusal then
                count(report.errors, result.refusal)
            end
            for _, note in ipairs(table.move(plan.notes, 1, #plan.notes, #result + 1, result)) do
                count(report.notes, note)
            end
        end
        for _, problem in pairs(errors) do
            report.total = report.total + 1
            count(report.errors, problem)
        end
    end
    report.notes[UNREACHED] = groups.unanswered > 0 and groups.unanswered or nil
    return report
end

--- Changes nothing, but that without `is_trial` it loads modules which the new code newly requires.
---@async
---@param name string
---@param is_trial boolean
---@return skynet.reload.Report
function reload.prepare_reload(name, is_trial)
    local groups, texts = find_groups(name), {}
    for _, group in ipairs(groups) do
        texts[group.path] = texts[group.path] or read_source(group.path)
    end
    -- With no instance now, it is still the code of those that start later.
    for _, path in ipairs(groups[1] and {} or usual_paths(name)) do
        texts[path] = path:find "%.lua$" and real_path(path) and read_source(path) or nil
    end
    prepared[name] = not is_trial and texts or nil
    local report = run(groups, texts, is_trial and "try" or "prepare", {})
    report.is_found = next(texts) ~= nil
    return report
end

--- The cache changes first, so that an instance which starts meanwhile has a known version.
---@async
---@param name string
---@return skynet.reload.Report
function reload.commit_reload(name)
    local texts, versions = prepared[name] or error("this reload was not prepared", 0), {}
    prepared[name] = nil
    for path, text in pairs(texts) do
        versions[path] = core.install_code(path, text)
    end
    -- The cache may have the old file under another spelling of its path.
    for _, path in ipairs(usual_paths(name)) do
        if not texts[path] then
            skynet.cache.clear(path)
        end
    end
    local groups = find_groups(name)
    for _, group in ipairs(groups) do
        texts[group.path] = texts[group.path] or read_source(group.path)
        versions[group.path] = versions[group.path]
            or core.install_code(group.path, texts[group.path])
    end
    return run(groups, texts, "commit", versions)
end

return reload
