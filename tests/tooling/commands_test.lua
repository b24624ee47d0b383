local test = require "skynet.test"
local cli = require "cli"

local SECRET = ("ab"):rep(32)

test.case("a new project checks, tests and runs, from any folder", function()
    test.eq(select(2, cli.run("new", "my game")), 0)
    test.eq({ cli.run("check", "my game/node.conf") }, { "1 config checked: 0 errors, 0 warnings\n", 0 })
    test.eq({ test.execute { test.executable, "test", cwd = "my game" } },
        { "1 passed, 0 failed, 0 skipped\n", 0 })
    local node = cli.start("my game/node.conf", "greeting=Ahoy")
    node:logged "Ahoy, world!"
    test.eq(node:stop(), 0)
    test.ok(test.read "my game/.api/skynet.lua")
end)

test.case("new overwrites nothing", function()
    test.write("game/service/main.lua", "mine")
    test.eq({ cli.run("new", "game") },
        { "skyharbor new: game/service/main.lua exists already, so nothing was written\n", 2 })
    test.eq({ test.read "game/service/main.lua", test.read "game/node.conf" }, { "mine" })
    test.match(cli.run("new", "game/service/main.lua/x"), "^skyharbor new: cannot make the folder [^\n]*\n$")
end)

test.case("check finds what is wrong with one config, and runs nothing", function()
    test.write("service/bad.lua", "\xef\xbb\xbflocal a =\r\n= 1")
    test.write("service/good.lua", "#!/usr/bin/env lua\nio.open('ran', 'w')")
    test.write("shared.lua", "home = $PORT")
    test.write("a.conf", 'start = "absent"\nthreads = 1\nlogger_keep = -1\npreload = "gone.lua"')
    local output, status = test.execute { test.executable, "check", "a.conf", env = { PORT = 1 } }
    test.eq(status, 1)
    for _, part in ipairs {
        'error: a.conf:1: the start service "absent" is not on luaservice',
        "warning: a.conf:2: the runtime does not read threads",
        "error: a.conf:3: logger_keep is -1",
        'error: a.conf:4: preload is "gone.lua"',
        "service/bad.lua:2: unexpected symbol",
        "1 config checked: 4 errors, 1 warning\n",
    } do
        test.contains(output, part)
    end
    test.eq(test.read "ran", nil)
end)

test.case("check names the program's files that built-in ones hide, and not skynet's", function()
    for _, path in ipairs {
        "own/skynet.lua", "own/skynet/group.lua", "own/skynet/extra.lua", "own/launcher.lua",
        "own/gate.lua", "own/main.lua", "tree/skynet.lua", "tree/skynet/remotedebug.lua",
        "tree/launcher.lua", "tree/cdummy.lua", "tree/skynet/datasheet/init.lua",
    } do
        test.write(path, "")
    end
    test.write("a.conf", [[
        luaservice = "own/?.lua;tree/?.lua"  lua_path = luaservice .. ";tree/?/init.lua"
        lualoader = "loader.lua"  preload = "first.lua;second.lua"
    ]])
    local output = cli.run("check", "a.conf")
    test.contains(output, "own/skynet.lua is never read: skynet is built in")
    test.contains(output, "own/skynet/group.lua is never read: skynet.group is built in")
    test.contains(output, "own/launcher.lua is never read: launcher is built in")
    test.contains(output, "0 errors, 3 warnings")
end)

test.case("check reads a cluster file as a node does", function()
    test.write("nodes", 'good = { "a:1", "b:1" } down = false __nowaiting = true db = "10.0.0.5" web = 7301')
    local output, status = cli.run("check", (cli.program 'cluster = "nodes"'))
    test.eq(status, 1)
    test.match(output, "warning: nodes: node db: [^\n]*; it stays unlisted\n")
    test.contains(output, "error: nodes: node web has a number for an address")
    test.contains(output, "1 config checked: 1 error, 1 warning\n")
end)

local function member(name, id, address, more)
    cli.program(('harbor = %d address = %q master = "127.0.0.1:7400" secret = %q %s'):format(
        id, address, SECRET, more or ""), "", name)
    return name .. ".conf"
end

test.case("check finds what clashes between configs", function()
    local a = member("a", 1, "127.0.0.1:7401", 'standalone = "0.0.0.0:7400"')
    test.write("key", "# was " .. ("cd"):rep(32) .. "\r" .. SECRET:upper() .. "\r\n")
    test.eq({ cli.run("check", a, member("b", 2, "127.0.0.1:7402", 'secret = nil secret_file = "key"'),
        member("c", 3, "10.0.0.3:7401")) }, { "3 configs checked: 0 errors, 0 warnings\n", 0 })

    local output, status = cli.run("check", a,
        member("b", 1, "localhost:7401"),
        member("c", 3, "127.0.0.1:7400", ("secret = %q"):format(("cd"):rep(32))))
    test.eq(status, 1)
    test.contains(output, "b.conf: harbor is 1, and so is that of a.conf")
    test.contains(output, "b.conf: address listens on port 7401, and so does address of a.conf")
    test.contains(output, "c.conf: address listens on port 7400, and so does standalone of a.conf")
    test.contains(output, "c.conf: its secret (`secret`) differs from that of a.conf")
    test.write("key", SECRET .. "f")
    test.match(cli.run("check", member("b", 2, "127.0.0.1:7402", 'secret = nil secret_file = "key"')),
        "^error: b.conf:1: secret_file: the secret in key must be 64 hex digits")
    test.eq(output:find "abab" or output:find "cdcd", nil)
end)

test.case("the project's configs pass check", function()
    local output = test.execute { test.executable, "check", "config/office.conf", "config/shop.conf",
        "config/street.conf", cwd = test.root }
    test.eq(output, "3 configs checked: 0 errors, 0 warnings\n")
end)

test.case("the include check refuses each way of pointing down", function()
    local function check(path, text)
        local tree = test.folder()
        for _, folder in ipairs { "node/base", "node/sched", "harbor/link", "cluster", "lualib", "service" } do
            test.write(("%s/%s/fine.c"):format(tree, folder), '#include "node/base/base.h"\n#include <sys/un.h>')
        end
        test.write(tree .. "/" .. path, text)
        return select(2, test.execute { test.root .. "/scripts/check-includes.sh", tree })
    end
    test.eq(check("cluster/a.c", '#include "harbor/link/link.h"'), 0)
    for path, text in pairs {
        ["node/a.c"] = "#include <harbor/router.h>",
        ["node/b.c"] = '#include "node/base/../../harbor/router.h"',
        ["cluster/a.h"] = '#include "harbor/router.h"',
        ["harbor/link/a.c"] = '#include "harbor/router.h"',
        ["lualib/http/a.lua"] = 'local test = require("skynet.test")',
    } do
        test.eq(check(path, text), 1, path)
    end
end)

local function staying(name)
    return cli.program("", "io.write('I am ') print(skynet.getenv 'word') do return end", name)
end

test.case("up labels each line, outlives a killed node, and stops all at once", function()
    local up = cli.start("up", staying "a", staying "long", "word=here")
    up:logged "a    | I am here\n"
    up:logged "long | I am here\n"
    test.execute { "sh", "-c", "kill -USR2 " .. up:logged "a    | started as process (%d+)" }
    up:logged "a    | killed by signal"
    test.eq(up.status, nil)
    up:signal "INT"
    test.eq(up:wait(), 140)
    test.match(up:output(), "long | exited with status 0\n$")
end)

test.case("up kills a node that will not stop, when it is told again", function()
    local up = cli.start("up", staying "a", "word=here")
    up:logged "I am here"
    test.execute { "sh", "-c", "kill -STOP " .. up:logged "started as process (%d+)" }
    test.eventually(function()
        up:signal "INT"
        return up.status
    end)
    test.match(up:output(), "killed by signal 9\n$")
end)

test.case("up ends with a node that fails, and starts none for a bad config", function()
    local output, status = cli.run("up", staying "a", cli.program("", "error 'no database'", "b"))
    test.eq(status, 1)
    test.match(output, "b | [^\n]*no database")
    test.write("bad.conf", "harbor = 256")
    output, status = cli.run("up", "a.conf", "bad.conf")
    test.eq(status, 1)
    test.match(output, "^skyharbor up: bad.conf:1: harbor is 256[^\n]*\n$")
end)

test.case("in the shop example, a change on one node shows on all", function()
    local words = { test.executable, "up", "luaservice=" .. test.root .. "/examples/shop/?.lua",
        "price_list=" .. test.write("prices.lua", "return { tea = 30 }"), "master=" .. test.address() }
    for _, name in ipairs { "office", "shop", "street" } do
        words[#words + 1] = test.write(name .. ".conf", ("include %q address = %q"):format(
            ("%s/config/%s.conf"):format(test.root, name), test.address()))
    end
    local up = test.process(words)
    up:logged "street | [^\n]*Ada bought tea for %d+"
    test.write("prices.lua", "return { tea = 31 }")
    for _, name in ipairs { "office", "shop  ", "street" } do
        up:logged(name .. " | [^\n]*prices: tea 31")
        up:logged(name .. " | [^\n]*discount: 50%%")
    end
    up:signal "INT"
    test.eq(up:wait(), 0)
    test.eq(cli.count(up:output(), "exited with status 0"), 3)
end)
