--- Runs source text inside a service. The text finds the tables among the upvalues of each
--- protocol's dispatch function in `_P[protocol]`, and all the protocols in `_U.proto`.
local runtime = require "skynet.runtime"

---@param root function
---@return table<string, table> tables by name, through all the functions that `root` holds
local function tables_held_by(root)
    local tables, queue, seen = {}, { root }, { [root] = true }
    for _, f in ipairs(queue) do
        for i = 1, debug.getinfo(f, "u").nups do
            local name, value = debug.getupvalue(f, i)
            if type(value) == "table" and name ~= "" then
                tables[name] = tables[name] or value
            elseif type(value) == "function" and not seen[value] then
                seen[value], queue[#queue + 1] = true, value
            end
        end
    end
    return tables
end

---@async
---@param skynet skynet
---@param source string
---@param filename? string
---@param arguments table with `n`
---@return boolean ok
---@return string[] lines what it printed, and then its error
return function(skynet, source, filename, arguments)
    local lines, by_protocol = {}, {}
    local function add(name, dispatch)
        by_protocol[name] = type(dispatch) == "function" and tables_held_by(dispatch) or nil
    end
    add("lua", skynet.dispatch "lua")
    for _, class in pairs(runtime.protocols()) do
        add(class.name, class.dispatch)
    end
    local environment = {
        _P = by_protocol,
        _U = setmetatable({ skynet = skynet }, {
            __index = function(_, name)
                return name == "proto" and skynet._proto or nil
            end,
        }),
        print = function(...)
            local words = table.pack(...)
            for i = 1, words.n do
                words[i] = tostring(words[i])
            end
            lines[#lines + 1] = table.concat(words, "\t")
        end,
    }
    local chunk, failure = load(source, filename and "@" .. filename or "=(load)", "bt",
        setmetatable(environment, { __index = _G }))
    local ok = false
    if chunk then
        ok, failure = pcall(chunk, table.unpack(arguments, 1, arguments.n))
    end
    if not ok then
        lines[#lines + 1] = tostring(failure)
    end
    return ok, lines
end
