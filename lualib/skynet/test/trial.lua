--- One run of a test file in a node of its own, to list its cases or to run one. For the runner.
local Event = require "skynet.toolkit.event"
local files = require "skynet.toolkit.files"
local process = require "skynet.toolkit.process"
local setup = require "skynet.test.setup"
local ship = require "skynet.test.ship"
local system = require "skynet.toolkit.system"

---@class skynet.test.Plan
---@field file string absolute
---@field root string
---@field extra string a file of config text for every node
---@field scratch string a folder to work in
---@field timeout number
---@field case? { name: string, options: skynet.test.CaseOptions }

---@class skynet.test.Trial
---@field verdict "passed"|"failed"|"skipped"
---@field reason? string
---@field cases? { name: string, options: skynet.test.CaseOptions }[]
---@field seconds number
---@field folder string
---@field package ready skynet.toolkit.Event
---@field package decided skynet.toolkit.Event gives the verdict and the reason
---@field package timeout number
---@field package waiting? string where the body was when it was told to finish
---@field package node? skynet.toolkit.Process nil when it could not be started
local Trial = {}
Trial.__index = Trial

-- Neither counts against the case's own time.
local BOOT_SECONDS = 30
local CLEANUP_SECONDS = 5

---@param plan skynet.test.Plan
local function write_config(plan, folder, home)
    local options = plan.case and plan.case.options or {}
    local shared = {
        test_folder = folder,
        test_extra = plan.extra,
        test_file = plan.file,
        test_root = plan.root,
        test_secret = system.random_hex(),
    }
    return files.write(home .. "/config", setup.config_text(shared, home, setup.merge({
        test_driver = true,
        test_case = plan.case and plan.case.name,
        virtual_time = not options.real_time,
    }, options.config)))
end

---@param plan skynet.test.Plan
---@return skynet.test.Trial
function Trial.start(plan)
    local self = setmetatable({ ready = Event.new(), decided = Event.new() }, Trial)
    self.seconds = system.clock()
    self.folder = system.make_unique_folder(plan.scratch .. "/")
    local options, home = plan.case and plan.case.options or {}, self.folder .. "/000-case-"
    self.timeout = options.timeout or plan.timeout
    files.make_folders(home .. "/work")
    local cwd = options.cwd and files.resolve(options.cwd, plan.root) or home .. "/work"
    if system.kind(cwd) ~= "folder" then
        self:fail(("its cwd is %s, and there is no such folder"):format(cwd))
        return self
    end
    self.node = process.spawn({ system.executable, write_config(plan, self.folder, home) }, {
        cwd = cwd,
        -- So that a test leaves nothing in the user's own config folder.
        env = setup.merge({
            XDG_CONFIG_HOME = self.folder, SKYHARBOR_CONTROL_DIR = self.folder .. "/control",
        }, options.env),
        stdout = home .. "/output",
        on_note = function(verb, bytes)
            if verb == "ready" then
                self.ready:finish()
            elseif verb == "cases" then
                self.cases = ship.unpack(bytes)
            elseif verb == "waiting" then
                self.waiting = bytes:gsub("^stack traceback:", "it was waiting at:")
            elseif verb == "note" then
                io.stdout:write(bytes, "\n"):flush()
            elseif verb == "done" then
                self.decided:finish "passed"
                self.node:signal "KILL"
            else
                self.decided:finish(verb, bytes)
            end
        end,
        on_exit = function(status)
            self.ready:finish()
            self.decided:finish("failed", ("the case's node ended with status %d"):format(status))
        end,
    })
    return self
end

---@param reason string
function Trial:fail(reason)
    self.ready:finish()
    self.decided:finish("failed", reason)
end

--- The output of each process that wrote any, in the order of their starts.
---@return { label: string, text: string }[]
function Trial:outputs()
    local outputs = {}
    for _, name in ipairs(system.list(self.folder)) do
        local label, home = name:match "^%d+%-(.*)%-", self.folder .. "/" .. name
        local text = (files.read(home .. "/output") or "") .. (files.read(home .. "/errors") or "")
        if label and text ~= "" then
            outputs[#outputs + 1] = { label = label, text = text }
        end
    end
    return outputs
end

--- Waits for the verdict, and for the node to be gone.
---@async
function Trial:finish()
    self.ready:wait(BOOT_SECONDS)
    local in_time = self.decided:wait(self.timeout)
    self:fail(("timed out after %g s"):format(self.timeout))
    self.verdict, self.reason = self.decided:wait()
    if self.node then
        self.node:note "finish"
        self.node.ended:wait(CLEANUP_SECONDS)
        self.node:signal "KILL"
        self.node.ended:wait()
    end
    self.seconds = system.clock() - self.seconds
    if not in_time and self.waiting then
        self.reason = self.reason .. "; " .. self.waiting
    end
    for _, output in ipairs(self:outputs()) do
        local report = output.text:match "\nSUMMARY: (%a+Sanitizer[^\n]*)"
            or output.text:match "%.[ch]:%d+:%d+: (runtime error[^\n]*)"
        if report then
            self.verdict, self.reason = "failed", ("%s: %s"):format(output.label, report)
        end
    end
end

return Trial
