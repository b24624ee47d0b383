--- Runs a snax file and lists what it defines. Messages name a method by its place in that list,
--- so callers and the service each run the file.
local skynet = require "skynet"

--- Its number, its group ("system", "accept" or "response"), its name, and its function if any.
---@alias snax.Method { [1]: integer, [2]: string, [3]: string, [4]: function? }

--- Returns the file's chunk, and the template in `path` that matched.
---@alias snax.Loader fun(path: string, name: string, globals: table): function?, string?

local SYSTEM_METHODS = { "init", "exit", "hotfix", "profile" }

---@type snax.Loader
local function load_from_path(path, name, globals)
    for template in path:gmatch "[^;]+" do
        local file = package.searchpath(name, template, "")
        if file then
            return assert(loadfile(file, "bt", globals)), template
        end
    end
    return nil, ("no snax service %s in %s"):format(name, path)
end

--- What the file sees as `accept` or `response`.
---@param methods snax.Method[]
---@param group string
---@return table
local function recorder(methods, group)
    local defined = {}
    return setmetatable({}, {
        __index = defined,
        __newindex = function(_, name, body)
            if type(name) ~= "string" or type(body) ~= "function" then
                error(("%s.%s must be a function with a name"):format(group, name), 2)
            elseif defined[name] then
                error(("%s.%s is defined twice"):format(group, name), 2)
            end
            defined[name] = body
            methods[#methods + 1] = { #methods + 1, group, name, body }
        end,
    })
end

---@async
---@param name string
---@param globals table the file's; what makes up the interface is taken out again
---@param loader snax.Loader?
---@return snax.Method[] methods, string? template
return function(name, globals, loader)
    local path = skynet.getenv "snax" or skynet.getenv "luaservice" or ""
    local chunk, template = (loader or load_from_path)(path, name, globals)
    if not chunk then
        error(template, 0)
    end

    local methods = {}
    for id, method in ipairs(SYSTEM_METHODS) do
        methods[id] = { id, "system", method }
    end
    rawset(globals, "accept", recorder(methods, "accept"))
    rawset(globals, "response", recorder(methods, "response"))
    chunk()
    globals.accept, globals.response = nil, nil

    for id, method in ipairs(SYSTEM_METHODS) do
        local body = rawget(globals, method)
        if body ~= nil and type(body) ~= "function" then
            error(("%s: %s must be a function"):format(name, method), 0)
        end
        methods[id][4] = body
        rawset(globals, method, nil)
    end
    return methods, template
end
