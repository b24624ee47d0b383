local test = require "skynet.test"
local cli = require "cli"

test.case("a daemon detaches, holds its pid file, and removes it", function()
    local config = cli.program('daemon = "node.pid" logger = "node.log"', [[
        skynet.error "up"
        do return skynet.timeout(3000, skynet.abort) end
    ]])
    test.write("node.pid", "99999999 left by a crash\n")
    test.eq({ cli.run(config) }, { "", 0 })
    local pid = test.match(test.read "node.pid", "^(%d+)\n$")
    test.eventually(function() return test.read "node.log":find "up\n" end)

    local output, status = cli.run(config)
    test.eq(status, 1)
    test.contains(output, "already running as process " .. pid)
    test.eq(select(2, test.execute { "sh", "-c", "kill " .. pid }), 0)
    test.eventually(function() return not test.read "node.pid" end)
end)

test.case("a daemon that cannot start says so to whoever started it", function()
    local config = cli.program('daemon = "node.pid" logger = "node.log"', "error 'no database'")
    local output, status = cli.run(config)
    test.eq(status, 1)
    test.contains(output, "no database")
    test.match(test.read "node.log", "%[:0+%] cannot start [^\n]*no database")
    test.eq(test.read "node.pid", nil)
    test.contains(cli.refusal 'daemon = "no/such/folder"', "cannot open the pid file")
end)

test.case("systemd hears of readiness, life and the stop", function()
    package.cpath = test.build .. "/tests/tooling/?.so"
    local path = test.folder() .. "/notify"
    local receive, heard = require "notices"(path), ""
    local function await(pattern)
        test.eventually(function()
            heard = heard .. receive()
            return heard:find(pattern)
        end, pattern)
    end
    local node = test.node { env = { NOTIFY_SOCKET = path, WATCHDOG_USEC = 30000 } }
    await "^READY=1\nWATCHDOG=1\nWATCHDOG=1\nWATCHDOG=1\n"
    node:signal "TERM"
    await "STOPPING=1\n"
    test.eq(node:wait(), 0)
end)
