--- A process of a test, with its output in a file. It may be launched again after it has ended.
local skynet = require "skynet"
local checks = require "skynet.test.checks"
local files = require "skynet.toolkit.files"
local process = require "skynet.toolkit.process"
local system = require "skynet.toolkit.system"

---@class skynet.test.Process
---@field pid integer
---@field status? integer nil while it runs
---@field label string
---@field home string holds its files, where the runner looks for them
---@field life? skynet.toolkit.Process
---@field last_signal? string
local Program = {}
Program.__index = Program

local TICKS_PER_SECOND = 100

---@type skynet.test.Process[]
local programs = {}

---@param label string
---@param class? table one that inherits from this
---@return any program
function Program.new(label, class)
    system.use_real_time()
    local prefix = ("%s/%03d-%s-"):format(skynet.getenv "test_folder", #programs + 1, label)
    local self = { label = label, home = system.make_unique_folder(prefix) }
    programs[#programs + 1] = self
    return setmetatable(self, class or Program)
end

--- Kills all that this service has started.
---@async
function Program.kill_all()
    for _, program in ipairs(programs) do
        if program.life then
            program:kill()
        end
    end
end

--- A function that goes to another service takes only the plain fields along.
function Program:__ship()
    local copy = {}
    for key, value in pairs(self) do
        copy[key] = (key == "config" or type(value) ~= "table") and value or nil
    end
    return copy
end

---@param words any[]
---@param options skynet.toolkit.ProcessOptions
function Program:spawn(words, options)
    assert(not self.life or self.status, "it is running already")
    local on_exit = options.on_exit
    options.stdout = self.home .. "/output"
    function options.on_exit(status)
        self.status = status
        if on_exit then
            on_exit(status)
        end
    end
    self.life = process.spawn(words, options)
    self.pid, self.status, self.last_signal = self.life.pid, nil, nil
end

---@async
---@return integer status 128 plus the number for a signal
function Program:wait()
    return self.life.ended:wait()
end

---@param name string such as "HUP"
function Program:signal(name)
    self.last_signal = name
    self.life:signal(name)
end

---@async
---@return integer status
function Program:kill()
    self:signal "KILL"
    return self:wait()
end

---@async
---@return integer status
function Program:stop()
    self:signal "TERM"
    return self:wait()
end

local function process_facts(self, name)
    return assert(files.read(("/proc/%d/%s"):format(self.pid, name)), "the process has ended")
end

--- Returns when it has stopped.
---@async
function Program:freeze()
    self:signal "STOP"
    checks.eventually(function()
        return process_facts(self, "status"):find "State:%s*T"
    end, self.label .. " is frozen")
end

function Program:thaw()
    self:signal "CONT"
end

---@return string
function Program:output()
    return files.read(self.home .. "/output") or ""
end

--- What it wrote to stderr, when it was started with `split`.
---@return string?
function Program:errors()
    return files.read(self.home .. "/errors")
end

--- Waits for its output to match.
---@async
---@param pattern string
---@return string ... the captures
function Program:logged(pattern)
    local what = ("the output of %s matches %q"):format(self.label, pattern)
    local output = checks.eventually(function()
        local text = self:output()
        return (self.status or text:find(pattern)) and text
    end, what)
    return checks.match(output, pattern)
end

---@return integer bytes
function Program:rss()
    return tonumber(process_facts(self, "status"):match "VmRSS:%s*(%d+)") * 1024
end

---@return number seconds
function Program:cpu()
    local pattern = "^.*%)" .. (" %S+"):rep(11) .. " (%d+) (%d+)"
    local user, kernel = process_facts(self, "stat"):match(pattern)
    return (user + kernel) / TICKS_PER_SECOND
end

---@return integer
function Program:descriptors()
    return #system.list(("/proc/%d/fd"):format(self.pid))
end

return Program
