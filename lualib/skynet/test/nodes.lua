--- Real nodes for a test: alone, as a mesh or as a cluster. Each runs service/test/agent.lua, which
--- takes orders over the channel to its parent, so no test depends on the links that it tests.
local skynet = require "skynet"
local checks = require "skynet.test.checks"
local Event = require "skynet.toolkit.event"
local files = require "skynet.toolkit.files"
local process = require "skynet.toolkit.process"
local Program = require "skynet.test.program"
local setup = require "skynet.test.setup"
local ship = require "skynet.test.ship"
local system = require "skynet.toolkit.system"

---@class skynet.test.Nodes
local nodes = {}

local CRASHES = { [132] = "ILL", [134] = "ABRT", [135] = "BUS", [136] = "FPE", [139] = "SEGV" }

---@class skynet.test.NodeOptions
---@field config? table<string, any>|fun(number: integer): table?
---@field env? table<string, any>|fun(number: integer): table?
---@field prefix? string[]|fun(number: integer): string[]?
---@field host? string|fun(number: integer): string?
---@field late? boolean|fun(number: integer): boolean

---@class skynet.test.Node: skynet.test.Process
---@field id integer
---@field name string
---@field address string
---@field config table<string, any>
---@field folder string its working folder
---@field package options table
---@field package in_cluster? boolean
---@field package must_open? boolean
---@field package started skynet.toolkit.Event
---@field package runs table<integer, skynet.toolkit.Event> that have no result yet
local Node = setmetatable({ __ship = Program.__ship }, Program)
Node.__index = Node

local run_count = 0

local function on_note(self, verb, bytes)
    if verb == "ready" then
        self.started:finish(true)
    elseif verb == "result" then
        local number, at = string.unpack("I4", bytes)
        self.runs[number]:finish(true, bytes:sub(at))
        self.runs[number] = nil
    else
        process.note_parent(verb, ("on %s: %s"):format(self.name, bytes))
    end
end

local function on_exit(self, status)
    local cause = ("%s ended with status %d"):format(self.name, status)
    if CRASHES[status] and CRASHES[status] ~= self.last_signal then
        process.note_parent("failed", ("%s crashed with SIG%s"):format(self.name, CRASHES[status]))
    end
    self.started:finish(false, cause .. " before it was ready")
    for _, run in pairs(self.runs) do
        run:finish(false, cause)
    end
end

--- Starts the process, from `self.config`, and does not wait.
function Node:launch()
    local shared = {}
    for _, key in ipairs(setup.SHARED_KEYS) do
        shared[key] = skynet.getenv(key)
    end
    local words = table.pack(table.unpack(self.options.prefix or {}))
    table.insert(words, system.executable)
    table.insert(words, files.write(self.home .. "/config",
        setup.config_text(shared, self.home, self.config)))
    self:spawn(words, {
        cwd = self.folder,
        env = self.options.env,
        on_note = function(verb, bytes) on_note(self, verb, bytes) end,
        on_exit = function(status) on_exit(self, status) end,
    })
    self.started, self.runs = Event.new(), {}
    self.must_open = self.in_cluster and not self.config.start
    if self.config.start then
        self.started:finish(true)
    end
end

--- Waits until its start service runs, and raises if it ends first.
---@async
function Node:ready()
    self.started:join()
    if self.must_open then
        self.must_open = false
        self:run(function(name)
            require("skynet.cluster").open(name)
        end, self.name)
    end
end

---@async
function Node:start()
    self:launch()
    self:ready()
end

---@async
function Node:restart()
    self:kill()
    self:start()
end

local function begin_run(self, ...)
    if not self.life or self.status or self.config.start then
        error(("%s cannot run a function: it %s"):format(self.name,
            self.config.start and "has a start service of its own" or "is not running"), 3)
    end
    run_count = run_count + 1
    local number, run = run_count, Event.new()
    self.life:note("run", string.pack("I4", number) .. ship.pack(...))
    self.runs[number] = run
    return function()
        return Event.unwrap(ship.unpack(run:join()))
    end
end

--- Runs `f(...)` there and returns its results, or raises its error.
---@async
---@param f function
---@return any ...
function Node:run(f, ...)
    return begin_run(self, f, ...)()
end

---@param f function
---@return skynet.toolkit.Event job
function Node:async(f, ...)
    return Event.fork(begin_run(self, f, ...))
end

local KNOWN_OPTIONS = { config = true, env = true, prefix = true, host = true, late = true }

---@return skynet.test.Node
local function new_node(number, options)
    local self = Program.new("node" .. number, Node)
    self.id, self.name, self.folder, self.options = number, self.label, self.home .. "/work", {}
    for key, value in pairs(options or {}) do
        checks.ok(KNOWN_OPTIONS[key], ("%s is an option of a node"):format(key))
        if type(value) == "function" then
            self.options[key] = value(number)
        else
            self.options[key] = value
        end
    end
    self.address = ("%s:%d"):format(self.options.host or "127.0.0.1", system.reserve_port())
    system.make_folder(self.folder)
    return self
end

--- `configure` gives the settings that make the nodes a mesh or a cluster.
---@async
local function start_nodes(list, configure)
    for _, node in ipairs(list) do
        node.config = setup.merge(configure(node), node.options.config)
        if not node.options.late then
            node:launch()
        end
    end
    for _, node in ipairs(list) do
        if not node.options.late then
            node:ready()
        end
    end
    return table.unpack(list)
end

local function new_nodes(count, options)
    local list = {}
    for number = 1, count do
        list[number] = new_node(number, options)
    end
    return list
end

---@async
---@param options? skynet.test.NodeOptions
---@return skynet.test.Node
function nodes.node(options)
    return (start_nodes(new_nodes(1, options), function() end))
end

---@async
---@param count integer
---@param options? skynet.test.NodeOptions
---@return skynet.test.Node ...
function nodes.mesh(count, options)
    local list = new_nodes(count, options)
    local master = list[1].address:gsub("%d+$", system.reserve_port())
    local mesh = system.random_hex():sub(1, 16)
    return start_nodes(list, function(node)
        return {
            harbor = node.id,
            address = node.address,
            master = master,
            standalone = node.id == 1 and master or nil,
            test_mesh = mesh,
        }
    end)
end

---@async
---@param count integer
---@param options? skynet.test.NodeOptions
---@return skynet.test.Node ...
function nodes.cluster(count, options)
    local list, addresses = new_nodes(count, options), {}
    for _, node in ipairs(list) do
        addresses[node.name], node.in_cluster = node.address, true
    end
    local path = files.write(list[1].home .. "/cluster", setup.assignments(addresses))
    return start_nodes(list, function()
        return { cluster = path }
    end)
end

return nodes
