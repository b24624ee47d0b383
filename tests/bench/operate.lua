-- Each of the operator's commands, on a small node and on a large one. Every service has a name,
-- a key in the datacenter, and a caller that it keeps waiting. BENCH_SERVICES sets the large size.
local skynet = require "skynet"
local test = require "skynet.test"
local bench = require "bench"

local AGENT = [[
local skynet = require "skynet.manager"
local commands, items = {}, {}
function commands.version() return %d end
function commands.park() skynet.wait() end
function commands.fill(count)
    for id = 1, count do items[id] = { id = id, name = "item" .. id } end
end
skynet.start(function()
    skynet.dispatch("lua", function(_, _, name, ...) skynet.retpack(commands[name](...)) end)
    skynet.register(".agent" .. skynet.self())
end)
]]

local function populate(count, console_port)
    skynet.newservice("debug_console", console_port)
    local players = {}
    for i = 1, count do
        local agent = skynet.newservice "agent"
        skynet.fork(skynet.call, agent, "lua", "park")
        players[i] = { agent = agent, level = i % 60 }
    end
    require("skynet.datacenter").set("players", players)
    local hoarder = skynet.newservice "hoarder"
    skynet.call(hoarder, "lua", "fill", 10 * count)
end

local function milliseconds(command)
    local began = test.clock()
    local output, status = test.execute(command)
    test.eq(status, 0, output)
    return (test.clock() - began) * 1000
end

for _, count in ipairs { 10, math.tointeger(os.getenv "BENCH_SERVICES") or 100000 } do
    test.case("commands_" .. count, { real_time = true, timeout = 600 }, function()
        local folder, admin, console_port = test.folder(), test.address(), test.port()
        local function write_code(version)
            test.write(folder .. "/agent.lua", AGENT:format(version))
            test.write(folder .. "/hoarder.lua", AGENT:format(version))
        end
        write_code(1)
        local node = test.node(bench.options {
            luaservice = folder .. "/?.lua", pooled = "agent", admin = admin,
        })
        node:run(populate, count, console_port)
        write_code(2)
        for _, line in ipairs {
            "nodes", "services", "services --sort memory", "top --interval 0.01", "names", "waits",
            "heap hoarder", "call hoarder version", "data get players", "/metrics", "/state",
            "console list", "console stat", "console mem", "console cmem", "console gc",
            "reload hoarder", "reload agent",
        } do
            local command = { "curl", "-sf", "--noproxy", "*", "http://" .. admin .. line }
            if line:find "^console " then
                command[5] = ("http://127.0.0.1:%d/%s"):format(console_port, line:match "%S+$")
                command[6] = "--http0.9"
            elseif not line:find "^/" then
                command = { test.executable }
                for word in (line .. " --pid " .. node.pid):gmatch "%S+" do
                    command[#command + 1] = word
                end
            end
            local rss = node:rss()
            test.note(("%-24s %12.0f ms with %d services, %+d MiB"):format(
                line, milliseconds(command), count, (node:rss() - rss) // (1 << 20)))
        end
    end)
end

bench.case("check", "ms for 100 and for 10,000 files", function()
    local times = {}
    for i, count in ipairs { 100, 10000 } do
        local folder = test.folder()
        for number = 1, count do
            test.write(("%s/service/%d/%d.lua"):format(folder, number % 100, number), AGENT:format(1))
        end
        test.write(folder .. "/node.conf", 'start = "1/1"')
        times[i] = milliseconds { test.executable, "check", "node.conf", cwd = folder }
    end
    return table.unpack(times)
end)

bench.case("check_configs", "ms for 1 and for 100 configs of 1,000 files", function()
    local command = { test.executable, "check", cwd = test.folder() }
    for number = 1, 1000 do
        test.write(("%s/service/%d.lua"):format(command.cwd, number), AGENT:format(1))
    end
    local times = {}
    for number = 1, 100 do
        command[2 + number] = test.write(("%s/%d.conf"):format(command.cwd, number), 'start = "1"')
        times[#times + 1] = (number == 1 or number == 100) and milliseconds(command) or nil
    end
    return table.unpack(times)
end)

bench.case("test", "ms for 100 and for 1,000 empty cases in a file", function()
    local times = {}
    for i, count in ipairs { 100, 1000 } do
        local source = 'for i = 1, %d do require("skynet.test").case("case " .. i, function() end) end'
        times[i] = milliseconds { test.executable, "test", test.write("a_test.lua", source:format(count)) }
    end
    return table.unpack(times)
end)

-- A line is put at the top, so that every function is replaced.
bench.case("reload_file", "ms for 500 and for 5,000 functions of 10 lines", function()
    local times = {}
    for i, count in ipairs { 500, 5000 } do
        local parts, folder = { AGENT:format(1) }, test.folder()
        for number = 1, count do
            parts[number + 1] = ("function commands.f%d(n)\n%s    return n\nend\n"):format(
                number, ("    n = n + #items\n"):rep(7))
        end
        test.write(folder .. "/large.lua", table.concat(parts))
        local node = test.node(bench.options { luaservice = folder .. "/?.lua" })
        node:run(skynet.newservice, "large")
        test.write(folder .. "/large.lua", "\n" .. table.concat(parts))
        times[i] = milliseconds { test.executable, "reload", "large", "--pid", node.pid }
    end
    return table.unpack(times)
end)
