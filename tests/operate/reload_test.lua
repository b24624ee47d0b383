local skynet = require "skynet"
local test = require "skynet.test"
local operator = require "operator"

local AGENT = [[
local skynet = require "skynet"
local rules = require "rules"
local STEP <const> = 1
local LABEL = "old"
local count = 0
local commands = {}

local function describe()
    return LABEL .. count
end

function commands.add()
    count = count + STEP
    return describe(), rules.price()
end

local function greeter(name)
    return function() return "hello " .. name end
end
commands.ann, commands.bob = greeter "ann", greeter "bob"

skynet.start(function()
    _G.starts = (_G.starts or 0) + 1
    skynet.dispatch("lua", function(_, _, name)
        skynet.retpack(commands[name]())
    end)
end)
]]

local RULES = [[
local M = {}
function M.price() return 10 end
return M
]]

local function edit(text, ...)
    for i = 1, select("#", ...), 2 do
        local old, new = select(i, ...)
        local first, last = text:find(old, 1, true)
        text = text:sub(1, first - 1) .. new .. text:sub(last + 1)
    end
    return text
end

-- Gives a node, a function that rewrites a file, and one that calls the first agent.
local function start(pooled)
    local folder = test.folder()
    local function write(name, text)
        test.write(("%s/%s.lua"):format(folder, name), text)
    end
    write("agent", AGENT)
    write("rules", RULES)
    local config = { luaservice = folder .. "/?.lua", lua_path = folder .. "/?.lua", pooled = pooled }
    local node = test.node { config = config }
    local agent = node:run(function()
        skynet.newservice "agent"
        return skynet.newservice "agent"
    end)
    return node, write, function(name, target)
        return node:run(function() return skynet.call(target or agent, "lua", name) end)
    end, config
end

for kind, pooled in pairs { ["on its own"] = false, pooled = "agent" } do
    test.case("a service " .. kind .. " keeps its state and gets every new function", function()
        local node, write, call = start(pooled or nil)
        test.eq({ call "add" }, { "old1", 10 })
        local second = edit(AGENT, "= 1", "= 10", '"old"', '"new"', '"hello "', '"bye "',
            "local commands = {}", 'local commands = {}\nlocal seen = {}\nlocal url = require "http.url"',
            "skynet.start", "local function twice(n) return 2 * n end\n"
                .. "function commands.added() seen[#seen + 1] = 1; return twice(#seen), count, starts, type(url) end\n"
                .. "function commands.fail()\nerror 'here' end\nskynet.start",
            "commands[name]()", 'name == "ping" and "pong" or table.pack(commands[name]())')
        write("agent", second)
        test.eq(operator.run(node, "reload", "agent", "--dry-run"), "2/2 can be updated\n")
        test.eq({ call "add" }, { "old2", 10 })
        test.eq(operator.run(node, "reload", "agent"), "2/2 updated\n")
        test.eq({ call "add", call "ping", call "ann", call "bob" },
            { { "new12", 10, n = 2 }, "pong", { "bye ann", n = 1 }, { "bye bob", n = 1 } })
        test.eq(call "added", { 2, 12, 1, "table", n = 4 })
        test.raises("agent.lua:27: here", call, "fail")

        write("agent", edit(second, "2 * n", "3 * n"))
        local newcomer = node:run(function() return skynet.newservice "agent" end)
        test.eq(call("added", newcomer)[1], 2)
        test.eq(operator.run(node, "reload", "agent"), "3/3 updated\n")
        test.eq({ call "added"[1], call("added", newcomer)[1] }, { 6, 6 })
    end)

    test.case("a module " .. kind .. " is reloaded in the services that use it", function()
        local node, write, call = start(pooled or nil)
        write("rules", "\239\187\191"
            .. edit(RULES, "return 10 end", "return M.base() + 1 end\r\nfunction M.base() return 20 end"))
        test.eq(operator.run(node, "reload", "rules"), "2/2 updated\n")
        test.eq({ call "add" }, { "old1", 21 })
    end)
end

test.case("what cannot be matched changes nothing, and says why", function()
    local node, write, call = start()
    local changed = edit(AGENT, '"old"', '"new"')
    for expected, text in pairs {
        ["agent.lua:4: "] = edit(changed, '"new"', '"new'),
        ["commands.add needs the variable 'born'"] = edit(changed, "local commands = {}",
            "local commands, born = {}, os.time()", "count + STEP", "born"),
        ["commands.add needs the variable 'late'"] = edit(changed, "local commands = {}",
            "local commands, late = {}, 0\nlate = os.time()", "count + STEP", "late"),
        ["commands.add needs the variable 'steps'"] = edit(changed, "local commands = {}",
            "local commands, steps = {}, {}\nsteps.add = 2", "count + STEP", "count + steps.add"),
        ["agent.lua is empty"] = "",
        ["'total' is new and 'count' is gone"] = changed:gsub("count", "total"),
    } do
        write("agent", text)
        local output, status = operator.try(node, "reload", "agent")
        test.contains(output, expected)
        test.contains(output, "nothing was changed")
        test.eq(status, 1)
    end
    test.eq(call "add", "old1")
    test.eq(call("add", node:run(function() return skynet.newservice "agent" end)), "old1")
    test.match(operator.try(node, "reload", "absent"), "no running service has loaded absent")
end)

test.case("handlers are matched by their keys, in whatever order, and one left out is named", function()
    local node, write, call = start()
    local head = [[
        local skynet = require "skynet"
        local ID, handlers = { A = "a", B = "b", C = "c", D = "d", E = "e" }, {}
        local function on(id, f) handlers[id] = f end
        skynet.start(function()
            skynet.dispatch("lua", function(_, _, id) skynet.retpack(handlers[id]()) end)
        end)
    ]]
    local function write_handlers(...)
        write("keyed", head .. table.concat({ ... }, "\n"))
    end
    write_handlers("on(ID.A, function() return 'a1' end)", "on(ID.B, function() return 'b1' end)",
        "handlers[ID.C] = function() return 'c1' end", "handlers[ID.D] = function() return 'd1' end")
    local keyed = node:run(function() return skynet.newservice "keyed" end)
    write_handlers("on(ID.B, function() return 'b2' end)", "on(ID.A, function() return 'a2' end)",
        "handlers[ID.D] = function() return 'd2' end", "handlers[ID.C] = function() return 'c2' end",
        "handlers[7] = function() return 'seven' end", "on(ID.E, function() end)")
    test.eq(operator.run(node, "reload", "keyed"),
        "note: on(ID.E) is new and is left out: only the top level would use it\n1/1 updated\n")
    test.eq({ call("a", keyed), call("b", keyed), call("c", keyed), call("d", keyed), call(7, keyed) },
        { "a2", "b2", "c2", "d2", "seven" })
end)

test.case("variables of one name keep their own state, however many come, go or move", function()
    local node, write, call = start()
    local function counter(name)
        return ("do local seen = {}\nfunction commands.%s() seen[#seen + 1] = 1 return #seen end end\n"):format(name)
    end
    local function write_counters(...)
        write("counters", 'local skynet, commands = require "skynet", {}\n' .. table.concat { ... } .. [[
            skynet.start(function()
                skynet.dispatch("lua", function(_, _, name) skynet.retpack(commands[name]()) end)
            end)
        ]])
    end
    write_counters(counter "a", counter "b")
    local service = node:run(function() return skynet.newservice "counters" end)
    local function count(...)
        local counts = {}
        for i, name in ipairs { ... } do counts[i] = call(name, service) end
        return counts
    end
    test.eq(count("a", "a", "a", "b"), { 1, 2, 3, 1 })

    write_counters(counter "b", counter "a")
    operator.run(node, "reload", "counters")
    test.eq(count("a", "b"), { 4, 2 })
    local third = edit(counter "c", "do ", "", "end end", "end")
    write_counters("for _, seen in ipairs {} do end\n", third, counter "b", counter "a")
    operator.run(node, "reload", "counters")
    test.eq(count("a", "b", "c"), { 5, 3, 1 })

    write_counters(third, edit(counter "b", "end end", "end"), (edit(counter "a", "do local seen = {}", "")))
    test.contains(operator.try(node, "reload", "counters"), "several variables are named 'seen'")
    test.eq(count("a", "b", "c"), { 6, 4, 2 })
end)

test.case("a new function may be declared ahead, or be in a new table", function()
    local node, write, call = start()
    write("agent", edit(AGENT, "local commands = {}", "local commands = {}\nlocal step\nlocal util = {}",
        "count + STEP", "count + step()", "skynet.start", [[
            function step() return util.two() + util.three() end
            function util.two() return 2 end
            util.three = function() return 3 end
            skynet.start]]))
    test.eq(operator.run(node, "reload", "agent"), "2/2 updated\n")
    test.eq(call "add", "old5")
end)

test.case("a file that has run twice gets a new constant in both places", function()
    local node, write, _, config = start()
    local room = "local SEATS = %d\nreturn function() return SEATS end"
    write("room", room:format(4))
    node:run(function(path) _G.rooms = { dofile(path), dofile(path) } end, (config.lua_path:gsub("%?", "room")))
    write("room", room:format(6))
    test.eq(operator.run(node, "reload", "room"), "1/1 updated\n")
    test.eq({ node:run(function() return _G.rooms[1](), _G.rooms[2]() end) }, { 6, 6 })
end)

test.case("a coroutine that has not begun keeps the old code, and is named", function()
    local node, write = start()
    local job = "local function work() return %d end\nreturn coroutine.create(work)"
    write("job", job:format(1))
    node:run(function() require "job" end)
    write("job", job:format(2))
    test.contains(operator.run(node, "reload", "job"), "a call of work is under way")
end)

test.case("what is new at the top level, and is not run, is named", function()
    local node, write = start()
    write("agent", edit(AGENT, '"old"', 'skynet.getenv "label"\nrequire "skynet.manager"'))
    test.eq(operator.run(node, "reload", "agent"),
        "note: 'LABEL' keeps its present value (2 times)\n"
            .. "note: the new statement at line 5 is not run (2 times)\n2/2 updated\n")
end)

test.case("a reload finds a file by any path, and reaches services that start later", function()
    local node, write, call, config = start()
    write("rules", edit(RULES, "10", "11"))
    test.eq(operator.run(node, "reload", (config.lua_path:gsub("%?", "./rules"))), "2/2 updated\n")
    test.eq({ call "add" }, { "old1", 11 })

    operator.run(node, "kill", "agent", "--all")
    write("agent", edit(AGENT, '"old"', '"new'))
    test.contains(operator.try(node, "reload", "agent"), "agent.lua:4: ")
    write("agent", edit(AGENT, '"old"', '"new"'))
    test.eq(operator.run(node, "reload", "agent"), "0/0 updated\n")
    test.eq(call("add", node:run(function() return skynet.newservice "agent" end)), "new1")
end)

test.case("a reload of 200 instances on two nodes fails no request", function()
    local _, write, _, config = start()
    local a, b = operator.await(test.mesh(2, { config = function(number)
        return { luaservice = config.luaservice, lua_path = config.lua_path, pooled = number == 2 and "agent" or nil }
    end }))
    for _, node in ipairs { a, b } do
        node:run(function()
            _G.labels = {}
            for i = 1, 100 do
                local agent = skynet.newservice "agent"
                skynet.fork(function()
                    for expected = 1, math.huge do
                        local label, count = skynet.call(agent, "lua", "add"):match "(%a+)(%d+)"
                        test.eq(tonumber(count), expected)
                        _G.labels[i] = label
                        skynet.sleep(2)
                    end
                end)
            end
        end)
    end
    write("agent", edit(AGENT, "LABEL .. count", '"new" .. count'))
    test.eq(operator.run(a, "reload", "agent"), "200/200 updated\n")
    for _, node in ipairs { a, b } do
        test.eventually(function()
            return node:run(function() return table.concat(_G.labels) end) == ("new"):rep(100)
        end)
    end
end)

test.case("a reload leaves none of its modules in a service", function()
    local node, write = start()
    node:run(function() require "rules" end)
    write("rules", edit(RULES, "10", "11"))
    test.eq(operator.run(node, "reload", "rules"), "3/3 updated\n")
    for name in pairs(node:run(function()
        local names = {}
        for name in pairs(package.loaded) do names[name] = true end
        return names
    end)) do
        test.ok(not name:find "^skynet%.operate" and name ~= "skynet.debug.commands", name)
    end
end)

test.case("old code is freed", function()
    local node, write, call = start()
    local handle = math.tointeger(operator.json(node, "services", "agent")[1].handle)
    local function round(number)
        write("rules", edit(RULES, "10", ("#'%s'"):format(("x"):rep(300000 + number))))
        operator.run(node, "reload", "rules")
        test.eq(select(2, call "add"), 300000 + number)
        node:run(function() skynet.call(".launcher", "lua", "GC") end)
        return node:run(function()
            return skynet.call(handle, "debug", "MEM") * 1024
        end)
    end
    local first = round(1)
    round(2)
    round(3)
    test.ok(round(4) < first + 100000)
end)

test.case("the outline of each built-in file agrees with Lua's own compiler", function()
    local outline, checked = require "skynet.operate.reload.outline", 0
    for path, text in pairs(require("skynet.toolkit.system").built_in_files "lualib/skynet/") do
        for _, func in ipairs(path:find "%.lua$" and outline(text).functions or {}) do
            local names = {}
            for name in pairs(func.uses) do
                names[#names + 1] = "local " .. name .. ";"
            end
            local f = assert(load(table.concat(names) .. " return function" .. func.body))()
            local info = debug.getinfo(f, "uS")
            test.eq({ info.nups, info.nparams, info.lastlinedefined - info.linedefined },
                { #names, func.parameters, func.lines[3] - func.lines[2] }, path .. " " .. func.key)
            checked = checked + 1
        end
    end
    test.ok(checked > 500)
end)

test.case("the outline reads Lua 5.5's declarations", function()
    local outline = require "skynet.operate.reload.outline"
    local text = "local <const> A, B = 1, 2 global print function f(x, ...rest) return B, rest end"
    local func = outline(text).functions[1]
    test.eq({ func.parameters, func.uses.B.is_const, func.uses.B.value.text, func.uses._ENV }, { 1, true, "2" })
end)
