--- Channels whose messages reach every subscriber in the mesh, in one order, with one copy a node.
local core = require "skynet.multicast.core"

local multicast = {}

---@class skynet.multicast.Options
---@field channel? integer the id of an existing channel; without it, a new one is made
---@field dispatch? fun(channel: skynet.multicast.Channel, source: integer, ...)
---@field pack? fun(...): string|lightuserdata, integer?
---@field unpack? fun(bytes: lightuserdata, size: integer): ...

---@class skynet.multicast.Channel
---@field channel integer? the id, for other services; nil after `delete`
---@field package __dispatch function?
---@field package __pack function?
---@field package __unpack function?
local Channel = {}
Channel.__index = Channel

function Channel:__tostring()
    return ("[Multicast:%x]"):format(self.channel or 0)
end

---@param options? skynet.multicast.Options
---@return skynet.multicast.Channel
function multicast.new(options)
    options = options or {}
    return setmetatable({
        channel = options.channel or core.create(),
        __dispatch = options.dispatch,
        __pack = options.pack,
        __unpack = options.unpack,
    }, Channel)
end

local function id_of(channel)
    return channel.channel or error("this channel has been deleted", 3)
end

--- As with `skynet.send`, the service pauses here when it outruns a subscriber.
function Channel:publish(...)
    if self.__pack then
        core.publish_packed(id_of(self), self.__pack(...))
    else
        core.publish(id_of(self), ...)
    end
end

--- What is published after this returns, on any node, arrives. A service has one subscription to a
--- channel, which belongs to the object that subscribed last.
---@async
function Channel:subscribe()
    local id = id_of(self)
    if not self.__dispatch then
        error("to subscribe, give multicast.new a dispatch function", 2)
    end
    core.subscriptions[id] = { self.__dispatch, self, self.__unpack }
    local subscribed, cause = pcall(core.subscribe, id)
    if not subscribed then
        self:unsubscribe()
        error(cause, 0)
    end
end

function Channel:unsubscribe()
    local subscription = core.subscriptions[self.channel]
    if subscription and subscription[2] == self then
        core.subscriptions[self.channel] = nil
        core.unsubscribe(self.channel)
    end
end

--- Ends every subscription, after the messages that were published before.
function Channel:delete()
    core.delete(id_of(self))
    self:unsubscribe()
    self.channel = nil
end

return multicast
