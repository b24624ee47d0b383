--- Tests that run inside real nodes, under `skyharbor test`. docs/testing.md is the manual.
local skynet = require "skynet"
local cases = require "skynet.test.cases"
local checks = require "skynet.test.checks"
local Event = require "skynet.toolkit.event"
local files = require "skynet.toolkit.files"
local nodes = require "skynet.test.nodes"
local Program = require "skynet.test.program"
local services = require "skynet.test.services"
local system = require "skynet.toolkit.system"

local folder = skynet.getenv "test_folder" or error "skynet.test works under `skyharbor test` only"

local test = {
    case = cases.case,
    defaults = cases.defaults,
    defer = cases.defer,

    ok = checks.ok,
    eq = checks.eq,
    match = checks.match,
    contains = checks.contains,
    raises = checks.raises,
    eventually = checks.eventually,
    fail = checks.fail,
    skip = checks.skip,

    spawn = services.spawn,
    server = services.server,
    service = services.service,
    mock = services.mock,
    async = Event.fork,

    node = nodes.node,
    mesh = nodes.mesh,
    cluster = nodes.cluster,
    UNSET = require("skynet.test.setup").UNSET,

    read = files.read,
    write = files.write,
    clock = system.clock,
    executable = system.executable,
    build = files.folder_of(system.executable),
    here = files.folder_of(skynet.getenv "test_file" --[[@as string]]),
    root = skynet.getenv "test_root",
}

--- Has the runner print a line, such as a measurement or a seed.
---@param text string
function test.note(text)
    require("skynet.toolkit.process").note_parent("note", text)
end

--- Makes an empty folder, which goes with the case.
---@return string path
function test.folder()
    return system.make_unique_folder(folder .. "/folder-")
end

--- A loopback port that stays reserved for the case.
---@return integer
function test.port()
    system.use_real_time()
    return system.reserve_port()
end

---@return string address "127.0.0.1:PORT"
function test.address()
    return "127.0.0.1:" .. test.port()
end

--- Bytes in which swapped or repeated pieces show.
---@param size integer
---@return string
function test.bytes(size)
    local blocks = {}
    for i = 1, size // 256 + 1 do
        local mark = string.pack("<I4", i * 0x9e3779b1 & 0xffffffff)
        blocks[i] = string.pack("<I4", i) .. mark:rep(63)
    end
    return table.concat(blocks):sub(1, size)
end

--- This node's output so far.
---@return string
function test.output()
    io.stdout:flush()
    system.drain_log()
    return files.read(skynet.getenv "test_home" .. "/output") or ""
end

--- Waits for this node's output to match.
---@async
---@param pattern string
---@return string ... the captures
function test.logged(pattern)
    return checks.eventually(function()
        return test.output():match(pattern)
    end, ("the output matches %q"):format(pattern))
end

---@class skynet.test.Command
---@field [integer] any the program and its arguments
---@field cwd? string
---@field env? table<string, any>
---@field input? string its stdin
---@field split? boolean keeps stderr apart from stdout

--- Starts a program.
---@param command skynet.test.Command
---@return skynet.test.Process
function test.process(command)
    local program = Program.new(command[1]:match "[^/]*$")
    program:spawn(command, {
        cwd = command.cwd,
        env = command.env,
        stdin = command.input and files.write(program.home .. "/input", command.input),
        stderr = command.split and program.home .. "/errors" or nil,
    })
    return program
end

--- Runs a program to its end.
---@async
---@param command skynet.test.Command
---@return string output
---@return integer status
---@return string? errors with `split`
function test.execute(command)
    local program = test.process(command)
    local status = program:wait()
    return program:output(), status, program:errors()
end

---@param name string
---@return string? path of the program, when PATH has it
function test.which(name)
    for place in (os.getenv "PATH" or ""):gmatch "[^:]+" do
        local kind, executable = system.kind(place .. "/" .. name)
        if kind == "file" and executable then
            return place .. "/" .. name
        end
    end
end

--- Forwards TCP to `target`. `filter` sees each piece, and may return other bytes for it.
---@async
---@param target string
---@param filter? fun(bytes: string, outward: boolean): string?
---@return skynet.test.Relay
function test.relay(target, filter)
    return require("skynet.test.relay").new(target, filter)
end

return test
