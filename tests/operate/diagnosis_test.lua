-- Each planted fault is found by one command, from a node that does not have it.
local skynet = require "skynet"
local harbor = require "skynet.harbor"
local test = require "skynet.test"
local operator = require "operator"

local function plant(name)
    local handle = skynet.newservice "troubled"
    require("skynet.manager").name(name, handle)
    return handle
end

local function keep_calling(...)
    skynet.fork(function(...)
        while pcall(skynet.call, ...) do
            skynet.sleep(1)
        end
    end, ...)
end

local function mesh_with_faults()
    local a, b, c = operator.await(test.mesh(3))
    b:run(plant, "SHOP")
    c:run(plant, "BANK")
    return a, b, c, a:run(harbor.queryname, "SHOP"), a:run(harbor.queryname, "BANK")
end

test.case("nodes, names and services cover the mesh", function()
    local a, _, c, shop = mesh_with_faults()
    test.eventually(function()
        local nodes = operator.run(a, "nodes")
        return nodes:find("\n3 +ready +" .. c.address:gsub("%p", "%%%0"))
            and nodes:find "\n2 +3 +harbor +up +[%d.]+ %a?s +%d+ B"
    end, "node 3 is ready, and its link to node 2 has a round trip")
    test.match(operator.run(a, "names"), ("\nSHOP +2 +:%08x +troubled\n"):format(shop))
    test.match(operator.run(a, "services"), ("\n2 +:%08x +troubled +idle .- KiB +0 +0 us\n"):format(shop))
    test.eq(#operator.json(a, "services", "troubled"), 2)
    test.eq(operator.json(a, "services", "BANK")[1].node, "3")
    test.eq(#operator.json(a, "services", "troubled", "--node", "2"), 1)
    test.eq({ operator.try(a, "services", "absent") }, { "skyharbor services: there is no service absent\n", 1 })

    c:freeze()
    local output, status = operator.try(a, "nodes")
    test.match(output, "\n3 +no answer")
    test.eq(status, 1)
end)

test.case("top, profile and trace find a slow handler", function()
    local a = mesh_with_faults()
    a:run(keep_calling, "SHOP", "lua", "pass", "BANK", "lua", "slow")
    a:run(keep_calling, "BANK", "lua", "quick")
    local top = operator.json(a, "top", "--interval", "0.5").services[1]
    test.eq({ top.name, top.node }, { "troubled", "3" })
    test.match(operator.run(a, "top", "BANK", "--interval", "0.7"),
        "COMMAND +COUNT +P50 +P99 +TOTAL\nslow +%d+ .*\nquick +%d+")
    test.match(operator.run(a, "profile", "BANK", "--seconds", "0.7"),
        "^ *SHARE[^\n]*\n[^\n]*add_up %(%S*troubled.lua:10%)")
    test.match(operator.run(a, "profile", "BANK", "--seconds", "0.5", "--folded"),
        "troubled.lua:%d+%);add_up %(%S+:10%) %d+\n")
    test.match(operator.run(a, "trace", "SHOP", "pass"),
        "\ntroubled :02%x+ pass +2 .- ok +%-\n  troubled :03%x+ slow +3 .- ok +%S*troubled.lua:29\n$")
    test.match(operator.try(a, "trace", "SHOP", "absent", "--timeout", "0.2"), "no such request came")
end)

test.case("heap finds a leak and its growth", function()
    local a = mesh_with_faults()
    operator.run(a, "call", "BANK", "leak")
    test.match(operator.run(a, "heap", "BANK"),
        "^troubled :03%x+ on node 3.-\n.-\n[^\n]* 100 +%- +troubled.lua: receipts\n")
    operator.run(a, "call", "BANK", "leak")
    local largest = operator.json(a, "heap", "BANK")[1].tables[1]
    test.eq({ largest.path, largest.entries, largest.entries_growth }, { "troubled.lua: receipts", 200.0, 100.0 })
end)

test.case("heap names tables by their paths, also in a service at its memory limit", function()
    local node = test.node()
    node:run(function()
        test.service("hoarder", function()
            local function filled(count)
                local list = {}
                for i = 1, count do list[i] = { i } end
                return list
            end
            _G.rooms = { [7] = filled(30000), ["a b"] = filled(20000) }
            _G.tokens = {}
            for i = 1, 1000 do _G.tokens[("k"):rep(500) .. i] = true end
            skynet.start(function()
                skynet.fork(function()
                    local parked = filled(10000)
                    collectgarbage()
                    skynet.memlimit(collectgarbage "count" * 1024 // 1 + 300000)
                    skynet.wait(parked[1])
                end)
            end)
        end)
        skynet.newservice "hoarder"
    end)
    local rows = operator.json(node, "heap", "hoarder")[1].tables
    test.eq({ rows[1].path, rows[2].path, rows[3].path, rows[4].path, rows[4].entries, rows[5].path },
        { "_G.rooms", "_G.rooms[7]", '_G.rooms["a b"]', "diagnosis_test.lua: parked", 10000.0, "_G.tokens" })
    test.ok(rows[5].bytes > 400000, "keys are weighed")
end)

test.case("an interrupted command says so, and a frozen node holds up no other's", function()
    local frozen, node = test.node(), test.node()
    local trace = test.process { test.executable, "trace", ".launcher", "--pid", node.pid }
    test.eventually(function()
        return node:run(function()
            local probe = "print(package.loaded['skynet.operate.inside'])"
            return select(2, skynet.call(".launcher", "debug", "RUN", probe)):find "table"
        end)
    end)
    trace:signal "INT"
    test.eq(trace:wait(), 130)

    frozen:freeze()
    local control = require "skynet.operate.control"
    for _ = 1, 66 do -- fills its backlog
        test.ok(control.nodes(control.folder())[frozen.pid])
    end

    node:freeze()
    local socket = ("%s/%d.sock"):format(control.folder(), node.pid)
    test.eq({ control.exchange(socket, test.bytes(4 << 20), 0.05) }, { false, "the node does not answer" })
end)

test.case("waits finds a cycle across nodes, and a loop that kill ends", function()
    local a, b = mesh_with_faults()
    test.eventually(function() return operator.run(a, "waits") == "nothing is waiting\n" end)
    a:run(keep_calling, "SHOP", "lua", "locked", "BANK", "lua", "pass", "SHOP", "lua", "locked")
    local looper = b:run(plant, ".looper")
    a:run(keep_calling, looper, "lua", "loop")
    a:run(keep_calling, looper, "lua", "quick")
    local waits = test.eventually(function()
        local output = operator.run(a, "waits")
        return select(2, output:gsub("CYCLE", "")) == 2 and output:find "STUCK" and output
    end)
    test.match(waits, "\nCYCLE +2 +:%x+ +troubled +BANK %(:03%x+ on node 3%) +1 .-troubled.lua:29\n")
    test.match(waits, "\n +2 +:%x+ +troubled +%(a lock, socket or timer%) .-troubled.lua:33\n")
    test.match(waits, ("\nSTUCK +2 +:%08x +troubled [^\n]*troubled.lua:%%d+\n"):format(looper))
    local row = test.eventually(function()
        local found = operator.json(a, "services", ".looper")[1]
        return found.state == "stuck" and found.delay >= 1 and found.cpu >= 1 and found
    end)
    test.ok(row.queue >= 1 and row.memory > 0)

    test.eq(operator.run(a, "kill", ".looper", "--interrupt"), "1 interrupted\n")
    test.eq(operator.run(a, "call", ".looper", "quick"), '"ok"\n')
    test.eq(operator.run(a, "kill", ".looper", "--interrupt"), "0 interrupted\n")
    test.match(operator.try(a, "kill", ".inspector", "--node", "2"), "cannot be ended")
    test.match(operator.try(a, "kill", "troubled"), "3 services are called troubled")
    test.eq(operator.run(a, "kill", "troubled", "--all"), "3 killed\n")
end)

test.case("a trace and a cycle are followed through the cluster", function()
    local a, b = test.cluster(2)
    local function publish(other)
        local cluster = require "skynet.cluster"
        cluster.register("shop", plant ".shop")
        return cluster.proxy(other, "@shop")
    end
    local to_b, to_a = a:run(publish, "node2"), b:run(publish, "node1")
    a:run(keep_calling, ".shop", "lua", "pass", to_b, "lua", "quick")
    operator.await(a, b)
    test.match(operator.run(a, "trace", ".shop", "pass"), "\n  troubled :%x+ quick +node2 ")
    a:run(keep_calling, ".shop", "lua", "locked", to_b, "lua", "pass", to_a, "lua", "locked")
    test.eventually(function()
        return operator.run(a, "waits"):find "CYCLE +node2 [^\n]*@shop on node node1"
    end)
end)

test.case("call and data read their values, and report failures", function()
    local a, b = mesh_with_faults()
    b:run(function()
        require("skynet.manager").name("ECHO", test.server {
            echo = function(...) return ... end, pointer = skynet.pack,
        })
    end)
    a:run(harbor.queryname, "ECHO")
    test.eq(operator.run(a, "call", "ECHO", "echo", "1", "two", "{x={true}}", "'3'", "\27[2J"),
        '1\t"two"\t{"x":[true]}\t"3"\t"\\u001b[2J"\n')
    test.eq(operator.run(a, "call", "ECHO", "echo", "-5", "+86138", "a=b", "1700000000.123456", "{[2]=1}", "[\\]"),
        '-5\t"+86138"\t"a=b"\t1700000000.123456\t{"2":1}\t"[\\u005c]"\n')
    test.match(operator.try(b, "call", "ECHO", "pointer", "1"), "^skyharbor call: the reply has come, but [^\n]*\n$")
    test.match(operator.try(a, "call", "SHOP", "absent"), "troubled %(:%x+%): .*attempt to call a nil value")
    test.eq(operator.run(a, "data", "set", "flags", "xp", "2.5"), "was null\n")
    test.eq(operator.run(b, "data", "get", "flags"), '{"xp":2.5}\n')
    test.match(operator.try(a, "data", "set", "flags", "xp", "x", "1", "--node", "2"),
        "^skyharbor data: call failed: datacenter.set: ")

    local file = test.write("prices.lua", "return { tea = 3 }")
    test.eq(operator.run(a, "data", "push", file), "v1 live on 3/3 nodes\n")
    test.match(operator.try(a, "data", "push", test.write(file, "return {\n tea = }")), "prices.lua:2:")
    test.eq(b:run(function() return require("skynet.sharedata").query("prices").tea end), 3)
end)

test.case("the control folder may be a link, as under the systemd unit", function()
    local env = { SKYHARBOR_CONTROL_DIR = test.folder() .. "/link" }
    test.execute { "ln", "-s", test.folder(), env.SKYHARBOR_CONTROL_DIR }
    local node = test.node { env = env }
    test.contains(test.execute { test.executable, "nodes", env = env }, " " .. node.pid .. " ")
end)

test.case("a node is found without flags when it is alone, and else by its config", function()
    local env = { SKYHARBOR_CONTROL_DIR = test.folder() .. "/control" }
    local function nodes(...)
        return test.execute { test.executable, "nodes", env = env, ... }
    end
    test.match(nodes(), "no node of this user is running")
    local first = test.node { env = env }
    test.eventually(function() return nodes():find("\n0 +ready +%- +" .. first.pid) end)
    local modes = test.execute { "stat", "-c", "%a", env.SKYHARBOR_CONTROL_DIR,
        ("%s/%d.sock"):format(env.SKYHARBOR_CONTROL_DIR, first.pid) }
    test.eq(modes, "700\n600\n")

    local second = test.node { env = env }
    local config = test.match(nodes(), "several nodes are running.*%-c (%S+)  %(or %-%-pid " .. second.pid)
    test.contains(nodes("-c", config), " " .. second.pid .. " ")
    first:kill()
    test.contains(nodes(), " " .. second.pid .. " ")
    second:stop()
    test.eq(test.execute { "ls", env.SKYHARBOR_CONTROL_DIR }, "")
end)
