local skynet = require "skynet"
local test = require "skynet.test"
local cli = require "cli"

local HEAD = 'local skynet, test = require "skynet", require "skynet.test"\n'

local function run_tests(source, ...)
    test.write("tests/a_test.lua", HEAD .. source)
    return cli.run("test", ...)
end

local function is_gone(pid)
    local status = test.read(("/proc/%d/status"):format(pid))
    return not status or status:find "State:%s*Z"
end

test.case("every way to fail is a failure", function()
    local output, status = run_tests [[
        test.case("good", function() test.eq({ 1, { a = 0 / 0 } }, { 1, { a = 0 / 0 } }) end)
        test.case("later", function() test.skip "no database" end)
        test.case("float", function() skynet.error "a clue" test.eq({ a = { 1 } }, { a = { 1.0 } }) end)
        test.case("hidden", function() pcall(test.ok, false, "the sky is up") end)
        test.case("elsewhere", function() test.spawn(function() skynet.fork(test.fail, "far") end) skynet.wait() end)
        test.case("remote", function() test.node():run(function() pcall(test.match, "abc", "^b") end) end)
        test.case("raise", function() error "boom" end)
        test.case("no error", function() test.raises("x", tostring, 1) end)
        test.case("other error", function() test.raises("wanted", error, "given") end)
        test.case("never", function() test.eventually(error, "rain", 0.01) end)
        test.case("exit", function() os.exit(0) end)
        test.case("service exit", skynet.exit)
        test.case("no folder", { cwd = "absent" }, print)
    ]]
    test.eq(status, 1)
    test.match(output, "\n1 passed, 11 failed, 1 skipped\n$")
    for _, part in ipairs {
        "skip tests/a_test.lua: later: no database",
        'tests/a_test.lua:4: expected 1.0, got 1 at ["a"][1]', "a clue",
        "not true: the sky is up", "far", 'on node1: ', 'no match for "^b"', "boom",
        "expected an error", 'no match for "wanted"', "never true: rain", "ended with status 0",
        "own service has exited", "absent, and there is no such folder",
    } do
        test.contains(output, part)
    end
end)

test.case("a file that does not load, and a run with no cases, fail", function()
    local output, status = run_tests "test.case("
    test.eq(status, 1)
    test.match(output, "a_test.lua:2:.*0 passed, 1 failed")
    test.match(run_tests 'test.case("a", { timeout = "1s" }, print)', ":2: the option timeout must be a number")
    test.eq({ run_tests('test.case("a", print)', "-f", "zebra") },
        { "no test cases were found\n0 passed, 0 failed, 0 skipped\n", 1 })
end)

test.case("options choose cases and settings", function()
    local source = [[
        test.case("one", function() test.note(skynet.getenv "a" .. test.node():run(skynet.getenv, "b")) end)
        test.case("two", error)
    ]]
    test.eq({ run_tests(source, "--list") }, { "tests/a_test.lua: one\ntests/a_test.lua: two\n", 0 })
    test.eq({ run_tests(source, "-f", "one", "--repeat=2", "-j1", "a=$x", "--config", "b = 1 + 1") },
        { "$x2\n$x2\n2 passed, 0 failed, 0 skipped\n", 0 })
end)

test.case("a program's own config gives the paths and keys", function()
    test.write("game/shop.lua", 'require("skynet").start(function() assert(require "rules" == 7) end)')
    test.write("code/rules.lua", "return 7")
    test.write("game.conf", [[
        luaservice = "game/?.lua" lua_path = "code/?.lua" start = "absent" a = 1 b = 1
    ]])
    test.eq({ run_tests([[
        test.case("one", { config = { b = 2 }, cwd = "code" }, function()
            skynet.newservice "shop"
            test.eq({ skynet.getenv "a", skynet.getenv "b", test.read "rules.lua" }, { "1", "2", "return 7" })
        end)
    ]], "-c", "game.conf") }, { "1 passed, 0 failed, 0 skipped\n", 0 })
end)

test.case("a case that times out still runs what it deferred", function()
    local output = run_tests [[
        test.case("stuck", { timeout = 0.2 }, function()
            test.defer(function() test.note "cleaned" end)
            skynet.wait()
        end)
    ]]
    test.match(output, "^cleaned\nFAIL.*timed out after 0.2 s.*a_test.lua:4:")
end)

test.case("no process outlives a runner that is killed or interrupted", function()
    test.write("tests/a_test.lua", HEAD .. [[
        test.case("stuck", function()
            local node, sleeper = test.node(), test.process { "sleep", "100" }
            node:freeze()
            test.note(("pids %d %d"):format(node.pid, sleeper.pid))
            skynet.wait()
        end)
    ]])
    for signal, status in pairs { KILL = 137, INT = 130 } do
        local runner = test.process { test.executable, "test", env = { TMPDIR = test.folder() } }
        local node, sleeper = runner:logged "pids (%d+) (%d+)\n"
        runner:signal(signal)
        test.eq(runner:wait(), status)
        test.eventually(function() return is_gone(node) and is_gone(sleeper) end)
    end
end)

test.case("time is virtual until the outside world is touched", function()
    local before = skynet.now()
    skynet.sleep(30 * 24 * 3600 * 100)
    test.ok(skynet.now() - before >= 30 * 24 * 3600 * 100)
    test.port()
    before = test.clock()
    skynet.sleep(5)
    test.ok(test.clock() - before >= 0.045)
end)

test.case("a mock answers by name and for newservice, with the test's variables", function()
    local heard = {}
    test.mock(".mailer", {
        send = function(text)
            heard[#heard + 1] = text
            return #heard
        end,
        fail = error,
    })
    skynet.send(".mailer", "lua", "send", "a")
    test.eq(skynet.call(".mailer", "lua", "send", "b"), 2)
    test.eq(skynet.call(skynet.uniqueservice "mailer", "lua", "send", "c"), 3)
    test.eq(heard, { "a", "b", "c" })
    test.raises("no stamps", skynet.call, ".mailer", "lua", "fail", "no stamps")
end)

test.case("a function takes a copy of its variables along", function()
    local count, ring, call = 10, {}, skynet.call
    ring.next = ring
    local function factorial(n) return n < 2 and 1 or n * factorial(n - 1) end
    local server = test.server {
        add = function() count = count + 1 end,
        get = function() return count, ring.next == ring, factorial(5), call == skynet.call end,
    }
    call(server, "lua", "add")
    test.eq({ call(server, "lua", "get") }, { 11, true, 120, true })
    test.eq(count, 10)
    local thread = coroutine.create(print)
    test.raises("variable thread holds a thread", test.spawn, function() return thread end)
end)

test.case("a node runs functions, through freezes and restarts", function()
    local node, large = test.node { config = { colour = "teal" } }, test.bytes(1000000)
    test.eq(table.pack(node:run(function(...) return node.name, ... end, nil, 1.0, large)),
        { "node1", nil, 1.0, large, n = 4 })
    test.eq(test.raises(node.run, node, error, { code = 7 }), { code = 7 })
    test.ok(node:rss() > 0 and node:cpu() >= 0 and node:descriptors() > 3)

    node:freeze()
    local job = node:async(skynet.getenv, "colour")
    skynet.sleep(2)
    test.eq(job.done, false)
    node:thaw()
    test.eq(job:join(), "teal")

    job = node:async(skynet.wait, {})
    node.config.colour = "red"
    node:restart()
    test.raises("node1 ended with status 137", job.join, job)
    test.eq(node:run(skynet.getenv, "colour"), "red")
    test.raises("before it was ready", test.node, { config = { harbor = 999 } })
end)

test.case("a program gets its input and environment, and gives its status", function()
    test.eq({ test.execute {
        "sh", "-c", 'cat; echo "$WORD" >&2; exit 3', input = "in", env = { WORD = "a b" }, split = true,
    } }, { "in", 3, "a b\n" })
    test.raises("cannot run no%-such%-program", test.process, { "no-such-program" })
    test.eq(test.which "no-such-program", nil)
end)

test.case("a relay holds, heals, resets and refuses", function()
    local socket = require "skynet.socket"
    local port, heard = test.port(), ""
    socket.start(socket.listen("127.0.0.1", port), function(id)
        socket.start(id)
        for bytes in function() return socket.read(id) or nil end do heard = heard .. bytes end
        heard = heard .. "."
    end)
    local function await(text) test.eventually(function() return heard == text end, text) end
    local relay = test.relay("127.0.0.1:" .. port, string.upper)
    local client = socket.open(relay.address)
    socket.write(client, "a")
    await "A"
    relay:blackhole()
    socket.write(client, "b")
    skynet.sleep(3)
    test.eq(heard, "A")
    relay:heal()
    await "AB"
    relay:refuse()
    await "AB."
    test.eq(socket.read(client), false)
    test.eq((socket.open(relay.address)), nil)
    relay:heal()
    socket.write(socket.open(relay.address), "c")
    await "AB.C"
    test.eq({ relay.connections, relay.bytes }, { 2, 3 })
end)
