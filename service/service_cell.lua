--- An empty service, whose first request is the main chunk that skynet.service.new gave.
local skynet = require "skynet"

local name = ...

---@async
---@param code string
local function become(_, _, code, ...)
    local real_start, start = skynet.start, nil
    skynet.dispatch("lua", function()
        error(("the service '%s' has no dispatch function"):format(name), 0)
    end)
    skynet.start = function(f)
        start = f
    end
    assert(load(code, name))(...)
    skynet.start = real_start
    if start then
        start()
    end
    skynet.ret()
end

skynet.start(function()
    skynet.dispatch("lua", become)
end)
