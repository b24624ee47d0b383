--- End a running service, or only the message that it is stuck in.
---
--- Usage: skyharbor kill SERVICE [--interrupt] [--all]
---
--- Its callers get errors. --interrupt makes the Lua code that is running raise one instead, and
--- leaves the service; one that is idle is left alone. A name that several services have needs
--- --all.
local Client = require "skynet.operate.client"
local skynet = require "skynet"

---@param words string[]
return function(words)
    local client = Client.new(words, 1, 1, { interrupt = "flag", all = "flag" })
    local options, target, rows = client.options, client.options[1], {}
    if options.all then
        client:locate(target)
    else
        local node, handle = client:locate_one(target)
        options.node, target = node, skynet.address(handle)
    end
    for node, handles in client:results(10, "kill", target, options.interrupt ~= nil) do
        for _, handle in ipairs(handles) do
            rows[#rows + 1] = { node = node, handle = handle }
        end
    end
    return client:print(rows, function()
        return ("%d %s\n"):format(#rows, options.interrupt and "interrupted" or "killed")
    end)
end
