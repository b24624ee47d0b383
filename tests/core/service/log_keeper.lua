-- A log service that keeps the lines of each source.
local skynet = require "skynet"

local lines = {}

skynet.register_protocol {
    name = "text",
    id = skynet.PTYPE_TEXT,
    unpack = skynet.tostring,
    dispatch = function(_, source, line)
        lines[source] = lines[source] or {}
        table.insert(lines[source], line)
    end,
}

skynet.dispatch("lua", function(_, source) skynet.retpack(lines[source] or {}) end)
skynet.start(function() end)
