local skynet = require "skynet"
local test = require "skynet.test"
local cli = require "cli"
local inspect = require "skynet.toolkit.inspect"

local function values_of(text, ...)
    local config = inspect.config(test.write("a.conf", text), ...)
    test.eq(config.problems, {})
    return config.values
end

local function problem_of(text, ...)
    test.write("a.conf", text)
    local problems = inspect.config("a.conf", ...).problems
    test.eq(#problems, 1, text)
    return problems[1].text
end

test.case("getenv gives text, and setenv writes once for the node", {
    config = { count = 42, enabled = true, disabled = false, ratio = 0.5 },
}, function()
    local get = skynet.getenv
    test.eq({ get "count", get "enabled", get "disabled", get "ratio", get "harbor" },
        { "42", "true", "false", "0.5", "0" })
    test.eq(table.pack(get "absent"), { n = 1 })
    skynet.setenv("fresh", "two words")
    test.eq(skynet.call(test.server { get = get }, "lua", "get", "fresh"), "two words")
    test.raises("written once", skynet.setenv, "fresh", "again")
    test.raises("written once", skynet.setenv, "count", "43")
    test.raises("written once", skynet.setenv, "harbor", "3")
    test.eq({ get "fresh", get "count" }, { "two words", "42" })
    test.eq(get "secret", nil)
end)

test.case("includes are relative to their file, and locals stay out", {
    env = { COLOUR = "teal", NUMBER = 20 },
}, function()
    test.write("data/outer", 'local scratch = "/outer" outer = base .. scratch\n'
        .. 'include "nested/inner" include "sibling"')
    test.write("data/nested/inner", 'inner = outer .. "/inner" sum = $NUMBER + 1')
    test.write("data/sibling", 'sibling = ("%s"):format("found")')
    local values = values_of 'base = "root" include "data/outer" last = inner .. "/$COLOUR"'
    test.eq({ values.last, values.sum, values.sibling }, { "root/outer/inner/teal", "21", "found" })
    test.eq({ values.scratch, values.include }, {})
end)

test.case("a BOM, CRLF and dollars in comments read like a clean file", function()
    local clean = values_of 'a = 1\nb = [[x\ny]]\nc = "--$"\n'
    test.eq(values_of('\xef\xbb\xbfa = 1 -- costs $5, or $UNSET_NAME\r\nb = [[x\r\ny]]\r\n'
        .. '--[==[ ]] $UNSET_NAME " \r\n]==] c = "--$" -- it\'s $UNSET_NAME'), clean)
    test.eq(values_of 'price = "$5" dollar = "\\036HOME"'.price, "$5")
end)

test.case("a variable in a string stays text", { env = { WORD = 'a"b\\n\'\n--$HOME' } }, function()
    local values = values_of [[a = "$WORD" b = '<$WORD>' c = "\"-- $WORD"]]
    local word = os.getenv "WORD"
    test.eq({ values.a, values.b, values.c }, { word, "<" .. word .. ">", '"-- ' .. word })
end)

test.case("an override wins, and the file's own logic sees it", function()
    local values = values_of([[
        port = 1  fast = true  code = "x"  daemon = "pid"
        url = "host:" .. port + 1
        mode = fast and "fast" or "slow"
    ]], "port=7000", "fast=false", "code=007", "daemon=", "extra=a=b", "empty=")
    test.eq({ values.url, values.mode, values.code, values.extra, values.empty, values.daemon },
        { "host:7001", "slow", "007", "a=b", "" })
    test.eq(problem_of("", "harbor=x"):match "^command line: harbor", "command line: harbor")
    test.contains(problem_of("", "stray"), '"stray" is not a setting')
end)

test.case("a config for skynet may be followed by a label", function()
    local config = inspect.config(test.write("a.conf", 'lualoader = "l.lua"'), "game1", "a=2")
    test.eq({ #config.problems, config.values.a }, { 1, "2" })
    test.contains(config.problems[1].text, '"game1" is not a setting, and is ignored')
    test.contains(problem_of("", "game1"), "write key=value")
end)

test.case("each mistake is one line with its place and its fix", function()
    for text, expected in pairs {
        ["\nharbor = 256"] = "a.conf:2: harbor is 256; it must be an id from 1 to 255",
        ["harbor = 1.5"] = "a.conf:1: harbor is 1.5; it must be",
        ["logger_keep = 0"] = "logger_keep is 0; it must be a whole number from 1 to 1000",
        ['logger_rotate = "9 apples"'] = 'is "9 apples"; it must be a size in bytes',
        ['logger_level = "a\\nb"'] = 'logger_level is "a?b"; it must be "debug"',
        ['harbor = 1 address = "a:1" master = "10.0.0.5"'] =
            'master is "10.0.0.5"; it has no port; write it as "10.0.0.5:7400"',
        ['harbor = 1 address = "a:1" master = 2013'] = 'no host; write it as "127.0.0.1:2013"',
        ["harbor = 2"] = "a.conf: harbor is 2, so the config needs address",
        ['admin = "0.0.0.0:9100"'] = "that is not loopback, so set admin_token too",
        ['admin = "127.0.0.1:99999"'] = "with a port up to 65535",
        ["flag = True"] = "a.conf:1: True means nothing; write true and false in lower case",
        ["\na\u{a0}= 1"] = "a.conf:2: outside strings and comments, only plain ASCII will do",
        ["a = 1 # one"] = "a.conf:1: unexpected symbol near '#'; a comment starts with --",
        ["list = {}"] = "a.conf:1: list is a table, but a value is a string",
        ["function f() end"] = "a.conf:1: f is a function",
        ["a = \n= 2"] = "a.conf:2: unexpected symbol",
        ['\n\na = "$UNSET_NAME"'] = "a.conf:3: the environment variable UNSET_NAME is not set",
        ['include "missing"'] = "a.conf:1: cannot read missing: No such file",
        ['include "a.conf"'] = "includes nest more than 32 deep",
        ['include "/dev/zero"'] = "/dev/zero is larger than 16 MiB",
        ["\xff\xfea\0=\0001\0"] = "save it as UTF-8",
    } do
        test.contains(problem_of(text), expected)
    end
end)

test.case("no message shows a secret", function()
    for _, digits in ipairs { ("3f"):rep(32), ("af"):rep(32), ("12"):rep(32) } do
        for _, form in ipairs { "secret = %s", 'secret = "%s', 'secret = "%s1"' } do
            test.eq(problem_of(form:format(digits)):find(digits:sub(1, 8)), nil, form)
        end
    end
end)

test.case("a near miss warns, and a program's own keys do not", function()
    for slip, key in pairs {
        threads = "thread", Thread = "thread", harbour = "harbor", lua_service = "luaservice",
        luapath = "lua_path", standalong = "standalone", deamon = "daemon", adress = "address",
    } do
        test.eq(problem_of(slip .. " = 1"),
            ("a.conf:1: the runtime does not read %s; did you mean %s?"):format(slip, key))
    end
    for name in ([[root path port host debug_port log_level loglevel log_path log_dir reload state
        address2 master1 cluster_name nodename max_client mysql_host redis_port proto_path pool
        server_id start_time version mode env name logfile sproto_path timeout]]):gmatch "%S+" do
        values_of(name .. " = 1")
    end
    values_of "threads = 4 thread = threads"
end)

test.case("a node refuses a bad config, and runs one with a warning", function()
    test.contains(cli.refusal "harbor = 256", "node.conf:1: harbor is 256")
    test.contains(cli.refusal("", "thread=many"), 'command line: thread is "many"')
    local output, status = cli.run(cli.program("threads = 4", "print(skynet.getenv 'a')"), "a=b")
    test.eq(status, 0)
    test.match(output, "warning: [^\n]*did you mean thread%?\n.*b\n")
end)

test.case("the command line explains itself", function()
    local help, status = cli.run "--help"
    test.eq(status, 0)
    for _, command in ipairs { "check", "new", "test", "up" } do
        test.match(help, "\n  " .. command .. " +%u")
        test.contains(cli.run(command, "--help"), "Usage: skyharbor " .. command)
    end
    test.match(cli.run "--version", "^skyharbor %d+%.%d+%.%d+ %(Lua 5%.%d")
    test.eq({ cli.run() }, { help, 2 })
    test.eq({ cli.run("test", "--fast") }, { "skyharbor test: there is no option --fast\n", 2 })
    test.eq({ cli.run("test", "--list=3") }, { "skyharbor test: --list takes no value\n", 2 })
    test.eq({ cli.run "servces" },
        { "skyharbor: there is no command or config file servces; did you mean services?\n", 2 })
    test.eq({ cli.run "heap" }, { "Usage: skyharbor heap SERVICE [--limit N]\n", 2 })
    test.match(cli.run("top", "-c", "x", "--help"), "^Watch the busiest.*\n  %-%-json ")
    test.eq(cli.run("help", "up"), (cli.run("up", "-h")))
    test.eq({ cli.run "missing.conf" },
        { "skyharbor: cannot read missing.conf: No such file or directory\n", 1 })
end)

test.case("the reference config lists the declared keys, and loads", function()
    local reference = cli.run("check", "--reference")
    test.ok(test.read(test.root .. "/config/reference.conf") == reference,
        "config/reference.conf is current; `make docs` writes it")
    local with_defaults = reference:gsub("\n%-%- ([%w_]+) = ([^\n]*)", function(name, value)
        for _, key in ipairs(inspect.keys()) do
            if key.name == name and key.default then return ("\n%s = %s"):format(name, value) end
        end
    end)
    test.eq(values_of(with_defaults).logger_keep, "10")
end)
