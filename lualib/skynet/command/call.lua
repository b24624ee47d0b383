--- Call a running service, and print its reply as JSON.
---
--- Usage: skyharbor call SERVICE [VALUE...] [--timeout SECONDS]
---
--- A VALUE that reads as a Lua number, boolean, nil, quoted string or table is that; any other is a
--- string. Put -- before values that look like options. It waits 10 seconds by default.
local Client = require "skynet.operate.client"
local json = require "skynet.operate.json"

---@param words string[]
return function(words)
    local client = Client.new(words, 1, math.huge, { timeout = "seconds" })
    local options, values = client.options, {}
    for i = 2, #options do
        values[i] = Client.value_of(options[i])
    end
    local node, handle = client:locate_one(options[1])
    local seconds = options.timeout or 10
    local results =
        client:ask_node(node, seconds, "call", handle, table.unpack(values, 2, #options))
    local texts = {}
    for i = 1, results.n do
        texts[i] = json.encode(results[i])
    end
    local line = table.concat(texts, options.json and "," or "\t")
    io.write(options.json and "[" .. line .. "]" or line, "\n")
end
