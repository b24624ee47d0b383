--- Call a running service, and print its reply as JSON.
---
--- Usage: skyharbor call SERVICE [VALUE...] [--timeout SECONDS]
---
--- A VALUE that reads as a Lua number, boolean, nil, quoted string or table is that; any other is a
--- string. Put -- before values that start with a dash or hold an equals sign.
---
--- Every operator's command takes -c CONFIG or --pid PID to choose among the nodes on this machine,
--- --node NODE to ask one node of the mesh alone, and --json.
local Client = require "skynet.operate.client"
local json = require "skynet.operate.json"

---@param words string[]
return function(words)
    local client =
        Client.new(words, "call SERVICE [VALUE...]", 1, math.huge, { timeout = "seconds" })
    local options, values = client.options, {}
    for i = 2, #options do
        values[i] = Client.value_of(options[i])
    end
    local node, handle = client:locate_one(options[1])
    local results = client:ask_node(
        node,
        options.timeout or 10,
        "call",
        handle,
        table.unpack(values, 2, #options)
    )
    local texts = {}
    for i = 1, results.n do
        texts[i] = json.encode(results[i])
    end
    io.write(
        options.json and "[" .. table.concat(texts, ",") .. "]" or table.concat(texts, "\t"),
        "\n"
    )
end
