local skynet = require "skynet"
local socket = require "skynet.socket"
local test = require "skynet.test"

test.defaults { real_time = true }

local port

local function connect()
    if not port then
        port = test.port()
        skynet.newservice("debug_console", port)
    end
    local id = socket.open("127.0.0.1", port)
    test.eq(socket.readline(id), "Welcome to skynet console")
    return id
end

-- Returns a function that runs a command, and gives its output and whether it worked.
local function open_console()
    local id = connect()
    return function(command)
        socket.write(id, command .. "\r\n")
        local lines = {}
        while true do
            local line = assert(socket.readline(id))
            if line:find "^<CMD " then return table.concat(lines, "\n"), line == "<CMD OK>" end
            lines[#lines + 1] = line
        end
    end, id
end

local function start_patient(console)
    test.service("patient", function()
        local state = { visits = 0 }
        skynet.info_func(function(word) return { mood = word, sizes = { b = 2, a = 1 } } end)
        skynet.start(function()
            skynet.dispatch("lua", function(_, _, command, ...)
                state.visits = state.visits + 1
                while command == "spin" do state.spins = 1 end
                if command == "wait" then skynet.wait() end
                skynet.retpack(rawget(_G, "INJECTED"), ...)
            end)
        end)
    end)
    return test.match(console "start patient ward", "^(:%x+)\tpatient$")
end

test.case("it lists and inspects services", function()
    local console = open_console()
    local address = start_patient(console)
    test.contains(console "list", address .. "\tsnlua patient ward")
    test.match(console "stat", address .. "\tcpu:[^\n]*mqlen:0")
    test.match(console "mem", address .. "\t[%d.]+ Kb")
    test.match(console "gc", address .. "\t[%d.]+ Kb")
    test.eq({ console("info " .. address .. " glad") }, { "mood\tglad\nsizes\ta:1\tb:2", true })
    test.match(console("ping " .. address:gsub("^:..0*", "")), "^%d+$")
    test.match(console "netstat", "sock:127.0.0.1:" .. port)
    test.contains(console "help", "inject\tinject address")
    skynet.send(address, "lua", "wait")
    test.contains(console("task " .. address), "stack traceback")
    test.contains(console("uniqtask " .. address), "stack traceback")
    for _, command in ipairs {
        "service", "cmem", "jmem", "clearcache", "trace " .. address .. " off", "ping .launcher",
        "dbgcmd " .. address .. " STAT",
    } do
        local output, ok = console(command)
        test.ok(ok, command .. ": " .. output)
    end
    for command, cause in pairs {
        nonsense = "Invalid command", ["ping zz"] = "need an address", ["ping .nobody"] = "no service",
        ["setenv a"] = "usage: setenv name value", ["signal a b"] = "not a whole number",
        ["start absent"] = "absent", ["inject " .. address .. " absent.lua"] = "No such file",
    } do
        local output, ok = console(command)
        test.eq(ok, false)
        test.contains(output, cause)
    end
end)

test.case("it injects, calls, logs and kills", { config = { logpath = "." } }, function()
    local console = open_console()
    local address = start_patient(console)
    test.write("patch.lua", "\u{FEFF}_G.INJECTED = 'was ' .. ...\r\nprint(_P.lua.state.visits, 1)")
    test.eq({ console("inject " .. address .. " patch.lua here") }, { "0\t1", true })
    console("logon " .. address)
    test.eq(console("call " .. address .. " 'get', 'a  b'"), "1\twas here\n2\ta  b\nn\t2")
    console("logoff " .. address)
    test.eventually(function() return test.read(address:sub(2) .. ".log"):find "612020" end)
    test.eq(console("call " .. address .. [[ 'get', '\27[2J\n<CMD OK>']]),
        "1\twas here\n2\t\\x1b[2J\n <CMD OK>\nn\t2")
    test.eq({ console("kill " .. address) }, { address .. "\tsnlua patient ward", true })
    test.eq(select(2, console("ping " .. address)), false)
end)

test.case("debug steps through one request while others are served", function()
    test.write("stepped.lua", [[
        local skynet, base = require "skynet", 100
        local function double(n)
            return n * 2
        end
        skynet.start(function()
            skynet.dispatch("lua", function(_, _, n)
                local twice = double(n)
                skynet.sleep(1)
                twice = double(twice)
                skynet.retpack(base + twice)
            end)
        end)
    ]])
    test.service("stepped", function() dofile "stepped.lua" end)
    local service = skynet.newservice "stepped"
    local console, id = open_console()
    local function enter(line)
        if line then socket.write(id, line .. "\n") end
        return (socket.readline(id, ">"))
    end
    local idle = skynet.address(service)
    test.eq(enter("debug " .. idle), idle)
    test.eq(enter "1 + 1, nil", "2\tnil\n" .. idle)
    test.eq(enter "watch('lua', function(_, _, n) return n == 5 end)", idle)
    test.eq(skynet.call(service, "lua", 1), 104)
    local request = test.async(skynet.call, service, "lua", 5)
    test.eq({ enter(), enter "s", enter "n" },
        { "stepped.lua(7)", "stepped.lua(3)", "stepped.lua(8)" })
    test.eq(skynet.call(service, "lua", 5), 120)
    test.eq(enter "twice, base", "10\t100\nstepped.lua(8)")
    test.eq({ enter "twice, base = 1, 0", enter "n", enter "n", enter "c" },
        { "stepped.lua(8)", "stepped.lua(9)", "stepped.lua(10)", idle })
    test.eq(request:join(), 2)
    test.eq({ console "cont" }, { "", true })

    enter("debug " .. idle)
    enter "watch 'lua'"
    request = test.async(skynet.call, service, "lua", 1)
    test.eq(enter(), "stepped.lua(7)")
    socket.close(id)
    test.eq(request:join(), 4, "hanging up lets the request go on")
end)

test.case("it never shows the secret", { config = { secret = ("5a"):rep(32) } }, function()
    local console = open_console()
    console "setenv colour blue"
    test.eq((console "getenv colour"), "colour\tblue")
    test.eq((console "getenv secret"), "secret\tnil")
end)

test.case("it answers while every worker spins, and can interrupt", function()
    local address = test.address()
    local node = test.node { config = { thread = 1 } }
    port = tonumber(address:match "%d+$")
    local patient = node:run(function(console_port)
        skynet.newservice("debug_console", "127.0.0.1", console_port)
        return skynet.address(test.server { spin = function() repeat skynet.hpc() until false end })
    end, port)
    local console = open_console()
    local spinning = test.async(open_console(), "call " .. patient .. " 'spin'")
    test.eventually(function() return (console "stat 20"):find(patient .. "\tTIMEOUT") end)
    test.eq(select(2, console("ping " .. patient)), false)
    console("signal " .. patient)
    test.eq(select(2, spinning:join()), false)
    test.eq(select(2, console("ping " .. patient)), true)
end)

test.case("scripts may use HTTP, and web pages may not", function()
    local function answer(request)
        local id = connect()
        socket.write(id, request)
        return socket.readall(id)
    end
    local host = "Host: localhost:1\r\n"
    test.eq(answer("GET /setenv/a/b%2Fc HTTP/1.1\r\n" .. host .. "\r\n"), "<CMD OK>\n")
    test.eq(answer "POST / HTTP/1.0\r\nContent-Length: 8\r\n\r\ngetenv a", "a\tb/c\n<CMD OK>\n")
    local command = "Content-Length: 17\r\n\r\n\nsetenv broken 1\n"
    for _, request in ipairs {
        "GET /setenv/broken/1 HTTP/1.1\r\n" .. host .. "Sec-Fetch-Site: cross-site\r\n\r\n",
        "GET /setenv/broken/1 HTTP/1.1\r\n" .. host .. "User-Agent: Mozilla/5.0\r\n\r\n",
        "GET /setenv/broken/1 HTTP/1.1\r\nHost: rebound.example:1\r\n\r\n",
        "POST / HTTP/1.1\r\n" .. host .. "Origin: null\r\n" .. command,
        "OPTIONS / HTTP/1.1\r\n" .. host .. command,
        "\22\3\1\0\nsetenv broken 1\n",
    } do
        test.contains(answer(request), "refused")
    end
    test.contains(answer(("x"):rep((1 << 20) + 1)), "longer than 1 MiB")
    test.eq(skynet.getenv "broken", nil)
end)
