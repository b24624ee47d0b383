local skynet = require "skynet"
local test = require "skynet.test"
local cli = require "cli"
local logging = require "skynet.logging"

local TIME = "%d%d%d%d%-%d%d%-%d%dT%d%d:%d%d:%d%d%.%d%d%d"

test.case("a line has its time, level, node and service", { env = { TZ = "UTC-8" } }, function()
    test.service("bank", function()
        skynet.start(function()
            skynet.error("paid", 5, nil)
            logging.warning "low"
            logging.debug "hidden"
        end)
    end)
    local handle = ("%08x"):format(skynet.newservice "bank")
    local output = test.output()
    test.match(output, TIME .. "%+08:00 INFO  node0 bank %[:" .. handle .. "%] paid 5 nil\n")
    test.match(output, " WARN  node0 bank %[:%x+%] low\n")
    test.eq(output:find "hidden", nil)
end)

test.case("logger_level leaves lower lines out", { config = { logger_level = "error" } }, function()
    skynet.error "chatter"
    logging.error "fire"
    test.match(test.output(), "^%S+ ERROR [^\n]* fire\n$")
end)

test.case("text cannot forge a line or move the cursor", function()
    skynet.error "<a\n2027-01-01T00:00:00.000Z ERROR\r\27[2J\0\x9b\u{9b}\u{2028}\u{202e}\t中é\xe4>\n"
    test.eq(test.output():match "<a.*", "<a\n    | 2027-01-01T00:00:00.000Z ERROR"
        .. [[\x0d\x1b[2J\x00\x9b\u009b\u2028\u202e]] .. "\t中é\\xe4>\n")
end)

test.case("an escape is found at every place in a long line", function()
    local expected = {}
    for at = 0, 40 do
        for raw, shown in pairs { ["\27"] = "\\x1b", ["\127"] = "\\x7f", ["\xe4\xb8"] = "\\xe4\\xb8" } do
            local form = "<" .. ("a"):rep(at) .. "%s" .. ("b"):rep(40 - at) .. "中"
            skynet.error(form:format(raw))
            expected[#expected + 1] = form:format(shown)
        end
    end
    skynet.error("<", math.mininteger, 0, -7, 1.5, setmetatable({}, { __tostring = function() return "x" end }))
    expected[#expected + 1] = "< -9223372036854775808 0 -7 1.5 x"
    local lines = {}
    for line in test.output():gmatch "<[^\n]*" do lines[#lines + 1] = line end
    test.eq(lines, expected)
end)

test.case("lines of many services are all written, each service's in order", function()
    local writers = {}
    for number = 1, 8 do
        local writer = test.server { write = function() for i = 1, 5000 do skynet.error("n", number, i) end end }
        writers[number] = test.async(skynet.call, writer, "lua", "write")
    end
    for _, writer in ipairs(writers) do writer:join() end
    local counts = {}
    for number, i in test.output():gmatch "%] n (%d) (%d+)\n" do
        counts[tonumber(number)] = (counts[tonumber(number)] or 0) + 1
        test.ok(tonumber(i) == counts[tonumber(number)], i)
    end
    test.eq(counts, { 5000, 5000, 5000, 5000, 5000, 5000, 5000, 5000 })
end)

test.case("json is one object a line", { config = { logger_format = "json" } }, function()
    skynet.error 'say "a\\b"\n\27\xff中'
    test.eq({ test.output():match('{"time":"' .. TIME .. '[^"]+",([^\n]-),"handle":":%x+",("text":"say.*)') },
        { '"level":"info","node":0,"service":"test/agent"',
            [["text":"say \"a\\b\"\n\u001b\\xff中"}]] .. "\n" })
end)

test.case(".logger takes text, and reopens on a system message", {
    config = { logger = "node.log" },
}, function()
    for name, id in pairs { text = skynet.PTYPE_TEXT, system = skynet.PTYPE_SYSTEM } do
        skynet.register_protocol { name = name, id = id, pack = function(text) return text end }
    end
    skynet.send(".logger", "text", "first")
    test.eventually(function() return test.read "node.log":find "test/agent %[:%x+%] first\n" end)
    os.rename("node.log", "old.log")
    skynet.send(".logger", "system", "")
    test.eventually(function() return test.read "node.log" end)
    test.raises("answers no calls", skynet.call, ".logger", "lua")
end)

test.case("SIGHUP reopens the file", function()
    local path = test.folder() .. "/node.log"
    local node = test.node { config = { logger = path } }
    node:run(skynet.error, "before")
    os.rename(path, path .. ".old")
    node:signal "HUP"
    test.eventually(function() return test.read(path) end)
    node:run(skynet.error, "after")
    test.match(test.read(path .. ".old"), "before\n$")
    test.match(test.read(path), "after\n$")
end)

test.case("rotation keeps whole lines in order, in files of bounded size", {
    config = { logger = "node.log", logger_rotate = "4KiB", logger_keep = 3 },
}, function()
    for i = 1, 1000 do skynet.error("line", i) end
    test.output()
    test.eq(test.read "node.log.4", nil)
    local last
    for _, name in ipairs { "node.log.3", "node.log.2", "node.log.1", "node.log" } do
        local text = test.read(name)
        test.ok(#text <= 4096 and (#text > 3900 or name == "node.log"), #text)
        for line in text:gmatch "[^\n]*\n" do
            local number = tonumber(test.match(line, "^" .. TIME .. ".* line (%d+)\n"))
            test.eq(number, (last or number - 1) + 1)
            last = number
        end
    end
    test.eq(last, 1000)
end)

test.case("the last lines are written, however the node ends", function()
    for _, ending in ipairs { "skynet.abort()", "os.exit(0)" } do
        local output = cli.run(cli.program("", "for i = 1, 20000 do skynet.error('n', i) end " .. ending))
        test.eq(cli.count(output, "%] n %d+\n"), 20000, ending)
    end
end)

test.case("a full disk sends the lines to stderr", function()
    local output = cli.run(cli.program('logger = "/dev/full"', "skynet.error 'precious'"))
    test.match(output, "cannot write the log to /dev/full: No space.*precious\n")
end)

-- A log that takes nothing until something reads it.
local function node_with_pipe()
    local path = test.folder() .. "/pipe"
    test.execute { "mkfifo", path }
    test.process { "sh", "-c", 'exec sleep 100 < "$0"', path }
    return test.node { config = { logger = path, logger_level = "error" } }, path
end

local function read_line_starts(path)
    return test.process { "stdbuf", "-oL", "cut", "-c", "1-200", path }
end

local LINE, LINES = ("x"):rep(1 << 16), 1300 -- more than the log may hold

local function flood()
    for _ = 1, LINES do logging.error(LINE) end
    logging.error "the end"
end

test.case("a service that outruns the disk is paused, and loses nothing", function()
    local node, path = node_with_pipe()
    local reader = read_line_starts(path)
    node:run(flood)
    reader:logged "the end"
    test.eq(cli.count(reader:output(), "%] xxx"), LINES)
end)

test.case("a dead disk stops nobody, and what is dropped is counted", function()
    local node, path = node_with_pipe()
    node:run(flood)
    local reader = read_line_starts(path)
    local dropped = tonumber(reader:logged "(%d+) log lines were dropped")
    test.eq(dropped + cli.count(reader:output(), "%] xxx"), LINES + 1)
end)

local KEEPER = [[
    local skynet = require "skynet"
    local function show(kind)
        return function(_, source, text) print(("<%s %x %s>"):format(kind, source, text)) end
    end
    for name, id in pairs { text = skynet.PTYPE_TEXT, system = skynet.PTYPE_SYSTEM } do
        skynet.register_protocol { name = name, id = id, unpack = skynet.tostring, dispatch = show(name) }
    end
    skynet.start(function() end)
]]

test.case("a Lua logger gets raw lines, and SIGHUP, and the last line", function()
    local node = test.node { config = {
        logservice = "snlua",
        logger = "keeper",
        luaservice = test.write("keeper.lua", KEEPER):gsub("keeper", "?"),
    } }
    local source = node:run(function()
        skynet.error("a\nb", 1)
        return skynet.self()
    end)
    node:logged(("<text %x a\nb 1>"):format(source))
    node:signal "HUP"
    node:logged "<system 0 >"
    local output = cli.run(cli.program('logservice = "snlua" logger = "keeper"', "skynet.error 'bye'"))
    test.match(output, "<text %x+ bye>")
end)

test.case("a C logger on cpath takes the place of ours", function()
    local config = ("cpath = %q logger = 'an argument'"):format(test.build .. "/tests/tooling/?.so")
    test.contains(cli.run(cli.program(config, "skynet.error 'hello'")), "an argument: hello\n")
end)

test.case("a logger that cannot start says why", function()
    test.write("broken.lua", "error 'no database'")
    for name, cause in pairs { broken = "no database", absent = "absent" } do
        local output, status = cli.run(cli.program 'logservice = "snlua"', "logger=" .. name)
        test.eq(status, 1)
        test.match(output, ("^skyharbor: the logger %s did not start: [^\n]*%s"):format(name, cause))
    end
    test.contains(cli.refusal 'logservice = "absent"', "no C service 'absent'")
    test.contains(cli.refusal 'logger = "no/such/folder"', "cannot open the log file no/such/folder")
end)
