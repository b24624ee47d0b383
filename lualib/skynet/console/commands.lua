--- What the debug console can do.
local skynet = require "skynet"
local manager = require "skynet.manager"
local memory = require "skynet.memory"
local socket = require "skynet.socket"
local text = require "skynet.console.text"

-- In centiseconds. A stuck service must not take the operator's connection with it.
local LOOK_TIMEOUT = 300
local WORK_TIMEOUT = 6000

---@class console.Command
---@field help string
---@field least integer words after its name
---@field run async fun(...): any is given the words after its name
---@field interactive boolean? `run` is given the terminal first
---@field raw boolean? `run` is given the rest of the line, unsplit

---@type table<string, console.Command>
local commands = {}

---@param usage string begins with the command's name
---@param summary string
---@param run async fun(...): any
---@return console.Command
local function define(usage, summary, run)
    local command = { help = usage .. " : " .. summary, run = run }
    command.least = select(2, usage:gsub(" %a", ""))
    commands[usage:match "%S+"] = command
    return command
end

--- Reads ".name", ":handle", or hex digits that count from this node's first handle.
---@param word string
---@return integer
local function handle_of(word)
    if word:find "^%." then
        return skynet.localname(word) or error("no service is named " .. word, 0)
    end
    local colon, digits = word:match "^(:?)(%x+)$"
    if not digits or #digits > 8 then
        error("need an address: .name, :0100000a or a", 0)
    end
    return tonumber(digits, 16) | (colon == "" and skynet.self() & 0xff000000 or 0)
end

---@async
local function ask(timeout, address, ...)
    return skynet.calltimeout(timeout, handle_of(address), "debug", ...)
end

local SWITCHES = { on = true, ["true"] = true, off = false, ["false"] = false }

define("help", "this list", function()
    local help = {}
    for name, command in pairs(commands) do
        help[name] = command.help
    end
    return help
end)

---- The node

---@async
define("list", "every service", function() return skynet.call(".launcher", "lua", "LIST") end)

---@async
define("service", "the unique services", function()
    return skynet.call(".service", "lua", "LIST")
end)

for name, summary in pairs {
    stat = "each service's CPU, messages, queue and tasks",
    mem = "each service's Lua memory",
    gc = "collect garbage in every service, then as mem",
} do
    ---@async
    define(name .. " [centiseconds]", summary, function(word)
        local timeout = word and (tonumber(word) or error("the timeout is not a number", 0))
        timeout = timeout or LOOK_TIMEOUT
        return skynet.call(".launcher", "lua", name:upper(), timeout > 0 and timeout or nil)
    end)
end

define("cmem", "memory that the node has allocated", function()
    local rows = { total = memory.total(), block = memory.block() }
    for handle, bytes in pairs(memory.info()) do
        rows[skynet.address(handle)] = bytes
    end
    return rows
end)

define("jmem", "the allocator's figures", function()
    local rows = {}
    for name, bytes in pairs(memory.jestat()) do
        rows[name] = ("%11d  %8.2f Mb"):format(bytes, bytes / 2 ^ 20)
    end
    return rows
end)

for _, name in ipairs { "dumpheap", "profactive" } do
    define(name, "not supported: it needs jemalloc", function()
        error("not supported: this node's allocator is mimalloc, which has no heap profiler", 0)
    end)
end

---@param bytes integer?
local function show_size(bytes)
    if bytes and bytes >= 1024 then
        return bytes < 1 << 20 and bytes / 1024 .. "K" or bytes / (1 << 20) .. "M"
    end
    return bytes ~= 0 and bytes or nil
end

---@param moment integer? on the clock of `skynet.now`
local function show_age(moment)
    if not moment then
        return nil
    end
    local age = skynet.now() - moment
    local minutes, seconds = age // 6000, age % 6000 / 100 .. "s"
    if minutes >= 60 then
        return ("%d:%d:%s"):format(minutes // 60, minutes % 60, seconds)
    end
    return minutes > 0 and minutes .. ":" .. seconds or seconds
end

---@async
define("netstat", "every socket", function()
    local rows = socket.netstat() --[[@as table[] ]]
    for _, row in ipairs(rows) do
        row.address = skynet.address(row.address)
        for _, field in ipairs { "read", "write", "wbuffer" } do
            row[field] = show_size(row[field])
        end
        for _, field in ipairs { "rtime", "wtime" } do
            row[field] = show_age(row[field])
        end
    end
    return rows
end)

define("clearcache", "forget compiled Lua files", function()
    require("skynet.codecache").clear()
end)

define("getenv name", "show a setting", function(name)
    return { [name] = tostring(skynet.getenv(name)) }
end)

define("setenv name value", "add a setting", function(name, value) skynet.setenv(name, value) end)

---- Starting and ending services

local function launched(handle, name)
    return handle and { [skynet.address(handle)] = name } or "Exit"
end

---@async
define("start name ...", "launch a Lua service", function(...)
    return launched(skynet.newservice(...), ...)
end)

---@async
define("log name ...", "as start, with logon from the first message", function(...)
    return launched(skynet.call(".launcher", "lua", "LOGLAUNCH", "snlua", ...), ...)
end)

---@async
define("snax name ...", "launch a snax service", function(...)
    return launched(require("skynet.snax").rawnewservice(...), ...)
end)

---@async
define("exit address", "ask a service to end", function(address)
    skynet.send(handle_of(address), "debug", "EXIT")
end)

---@async
define("kill address", "end a service", function(address)
    return skynet.call(".launcher", "lua", "KILL", handle_of(address))
end)

---- One service

for name, summary in pairs {
    info = "what its info_func returns",
    task = "its coroutines' stacks",
    uniqtask = "the same, with equal stacks merged",
    killtask = "end the coroutine that task lists under that name",
} do
    ---@async
    define(name .. " address ...", summary, function(address, ...)
        return ask(LOOK_TIMEOUT, address, name:upper(), ...)
    end)
end

---@async
define("ping address", "centiseconds for a round trip", function(address)
    local began = skynet.now()
    ask(LOOK_TIMEOUT, address, "PING")
    return skynet.now() - began
end)

---@async
define("dbgcmd address command ...", "send a debug command", function(...)
    return ask(WORK_TIMEOUT, ...)
end)

---@async
define("trace address [protocol] [on|off]", "trace its requests", function(address, first, second)
    if not second and SWITCHES[first] ~= nil then
        first, second = nil, first
    end
    ask(LOOK_TIMEOUT, address, "TRACELOG", first or "lua", SWITCHES[second])
end)

---@async
define("inject address file ...", "run a Lua file in it", function(address, path, ...)
    local file <close> = assert(io.open(path, "rb"))
    local source = assert(file:read "a"):gsub("^\239\187\191", "")
    local ok, output = ask(WORK_TIMEOUT, address, "RUN", source, path, ...)
    return ok == false and error(output, 0) or output
end)

---@async
define("call address values", "call it with a list of Lua values", function(line)
    local address, list = line:match "^%s*(%S+)%s+(%S.*)"
    local values = assert(load("return " .. list, "=call", "t", {}))
    return table.pack(skynet.calltimeout(WORK_TIMEOUT, handle_of(address), "lua", values()))
end).raw = true

for name, summary in pairs {
    logon = "write its messages to a file under logpath",
    logoff = "stop that",
} do
    define(name .. " address", summary, function(address)
        manager.command(name:upper(), skynet.address(handle_of(address)))
    end)
end

define("signal address [number]", "0 interrupts an endless loop", function(address, number)
    number = math.tointeger(tonumber(number or 0)) or error("the signal is not a whole number", 0)
    manager.command("SIGNAL", ("%s %d"):format(skynet.address(handle_of(address)), number))
end)

---@async
---@param terminal console.Terminal
define("debug address", "run Lua in it and step through requests", function(terminal, address)
    local handle = handle_of(address)
    if handle >> 24 ~= skynet.self() >> 24 then
        error("debug reaches only this node's services", 0)
    end
    local SOURCE = "require('skynet.console.debugger')[...](select(2, ...))"
    ---@async
    local function tell(timeout, ...)
        local ok, cause = ask(timeout, address, "RUN", SOURCE, nil, ...)
        return ok or error(cause, 0)
    end
    ---@async
    local ok, err = pcall(function()
        tell(LOOK_TIMEOUT, "attach", terminal.id)
        local line = terminal:read_line()
        while line ~= "cont" do
            tell(WORK_TIMEOUT, "run", line)
            line = terminal:read_line()
        end
    end)
    skynet.send(handle, "debug", "RUN", SOURCE, nil, "detach", terminal.id)
    terminal:write "\n"
    return not ok and error(err, 0) or nil
end).interactive = true

--- Runs one line, and returns its answer. The last line of that says whether it worked.
---@async
---@param line string
---@param terminal console.Terminal?
---@return string
return function(line, terminal)
    local name, rest = line:match "^%s*(%S*)(.*)"
    local command = commands[name]
    if not command or command.interactive and not terminal then
        return "Invalid command, type help for command list\n<CMD Error>\n"
    end
    local arguments = text.words(rest)
    if #arguments < command.least then
        return ("usage: %s\n<CMD Error>\n"):format(command.help)
    elseif command.raw then
        arguments = { rest }
    elseif command.interactive then
        table.insert(arguments, 1, terminal)
    end
    local ok, result = pcall(command.run, table.unpack(arguments))
    return text.show(result) .. (ok and "<CMD OK>\n" or "<CMD Error>\n")
end
