--- A TCP relay whose network can be made to fail.
local skynet = require "skynet"
local Event = require "skynet.toolkit.event"
local socket = require "skynet.socket"
local system = require "skynet.toolkit.system"

---@class skynet.test.Relay
---@field address string
---@field port integer
---@field connections integer accepted so far
---@field bytes integer passed so far, both ways
---@field package target string
---@field package filter? fun(bytes: string, outward: boolean): string?
---@field package listener? integer
---@field package healed? skynet.toolkit.Event while it is a black hole
---@field package open table<table, true> pairs of sockets
local Relay = {}
Relay.__index = Relay

function Relay:__ship()
    return { address = self.address, port = self.port }
end

---@async
local function await_passage(self)
    while self.healed do
        self.healed:wait()
    end
end

--- Passes one direction on. The end of either ends both.
---@async
local function pump(self, pair, from, to)
    while true do
        local bytes = socket.read(pair[from])
        await_passage(self)
        if not self.open[pair] then
            return
        elseif not bytes then
            self.open[pair] = nil
            socket.close(pair[to])
            return socket.close(pair[from])
        end
        self.bytes = self.bytes + #bytes
        socket.write(pair[to], self.filter and self.filter(bytes, from == 1) or bytes)
    end
end

---@async
local function connect(self, client)
    local pair = { client }
    self.connections, self.open[pair] = self.connections + 1, true
    socket.start(client)
    await_passage(self)
    local server = self.open[pair] and socket.open(self.target)
    if server and self.open[pair] then
        pair[2] = server
        skynet.fork(pump, self, pair, 2, 1)
        return pump(self, pair, 1, 2)
    end
    self.open[pair] = nil
    socket.close(client)
    if server then
        socket.close(server)
    end
end

--- Breaks every connection, and loses what was on its way.
function Relay:reset()
    local broken = self.open
    self.open = {}
    for pair in pairs(broken) do
        for _, id in ipairs(pair) do
            socket.shutdown(id)
        end
    end
end

--- Passes nothing and closes nothing.
function Relay:blackhole()
    self.healed = self.healed or Event.new()
end

--- Resets, and stops listening.
---@async
function Relay:refuse()
    local listener = self.listener
    self.listener = nil
    if listener then
        socket.close(listener)
    end
    self:reset()
end

---@async
function Relay:heal()
    if self.healed then
        self.healed:finish()
        self.healed = nil
    end
    if not self.listener then
        self.listener = socket.listen("127.0.0.1", self.port)
        socket.start(self.listener, function(client)
            skynet.fork(connect, self, client)
        end)
    end
end

---@async
---@param target string
---@param filter? fun(bytes: string, outward: boolean): string?
---@return skynet.test.Relay
function Relay.new(target, filter)
    system.use_real_time()
    local self = setmetatable(
        { target = target, filter = filter, open = {}, connections = 0, bytes = 0 }, Relay)
    self.port = system.reserve_port()
    self.address = "127.0.0.1:" .. self.port
    self:heal()
    return self
end

return Relay
