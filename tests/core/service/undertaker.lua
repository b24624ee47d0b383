-- An exit monitor: remembers the source of each "client" message.
local skynet = require "skynet"
local kit = require "kit"

local gone = {}

skynet.register_protocol {
    name = "client",
    id = skynet.PTYPE_CLIENT,
    unpack = function() end,
    dispatch = function(_, source) gone[source] = true end,
}

kit.serve { is_gone = function(address) return gone[address] end }
