--- The cases that a test file declares, and what they leave to be done at their end.
local setup = require "skynet.test.setup"

---@class skynet.test.CaseOptions
---@field config? table<string, any> settings of the case's own node
---@field cwd? string relative to the folder that the run began in
---@field env? table<string, any>
---@field timeout? number real seconds
---@field real_time? boolean

local cases = {
    ---@type { name: string, options: skynet.test.CaseOptions }[]
    declared = {},
    ---@type table<string, function> by name
    bodies = {},
    ---@type function[]
    deferred = {},
}

local OPTION_TYPES =
    { config = "table", cwd = "string", env = "table", timeout = "number", real_time = "boolean" }
local defaults = {}

local function with_defaults(options)
    for key, value in pairs(options) do
        if not OPTION_TYPES[key] then
            error(("a case has no option %s"):format(key), 3)
        elseif type(value) ~= OPTION_TYPES[key] then
            error(("the option %s must be a %s"):format(key, OPTION_TYPES[key]), 3)
        end
    end
    local merged = setup.merge(defaults, options)
    merged.config = setup.merge(defaults.config, options.config)
    merged.env = setup.merge(defaults.env, options.env)
    return merged
end

--- Sets options for the cases that are declared after it.
---@param options skynet.test.CaseOptions
function cases.defaults(options)
    defaults = with_defaults(options)
end

--- Declares a case.
---@param name string
---@param options skynet.test.CaseOptions
---@param body async fun()
---@overload fun(name: string, body: async fun())
function cases.case(name, options, body)
    if type(options) == "function" then
        return cases.case(name, {}, options)
    end
    if type(name) ~= "string" or type(body) ~= "function" then
        error("a case needs a name and a function", 2)
    elseif cases.bodies[name] then
        error(("there are two cases named %q"):format(name), 2)
    end
    cases.bodies[name] = body
    table.insert(cases.declared, { name = name, options = with_defaults(options) })
end

--- Runs `f` when the case ends, the latest first.
---@param f async fun()
function cases.defer(f)
    table.insert(cases.deferred, f)
end

return cases
