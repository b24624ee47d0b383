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

local function populate(count)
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
        local folder, admin = test.folder(), test.address()
        local function write_code(version)
            test.write(folder .. "/agent.lua", AGENT:format(version))
            test.write(folder .. "/hoarder.lua", AGENT:format(version))
        end
        write_code(1)
        local node = test.node(bench.options {
            luaservice = folder .. "/?.lua", pooled = "agent", admin = admin,
        })
        node:run(populate, count)
        write_code(2)
        for _, line in ipairs {
            "nodes", "services", "services --sort memory", "top --interval 0.01", "names", "waits",
            "heap hoarder", "call hoarder version", "data get players", "/metrics", "/state",
            "reload hoarder", "reload agent",
        } do
            local command = { "curl", "-sf", "--noproxy", "*", "http://" .. admin .. line }
            if not line:find "^/" then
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
