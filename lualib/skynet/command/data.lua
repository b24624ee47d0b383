--- Read or write the datacenter, or publish shared data to every node.
---
--- Usage: skyharbor data get KEY...
---        skyharbor data set KEY... VALUE
---        skyharbor data push FILE [NAME]
---
--- Keys and values are read as `skyharbor call` reads values. push publishes what a Lua file of
--- this machine returns, under NAME or else the file's name without its ending.
local Client = require "skynet.operate.client"
local arguments = require "skynet.toolkit.arguments"
local json = require "skynet.operate.json"

---@param client skynet.operate.Client
---@param command string
local function ask(client, command, ...)
    local node = client.options.node
    if node then
        return client:ask_node(node, 60, command, ...)
    end
    return client:ask(60, command, ...)
end

---@param client skynet.operate.Client
---@param path string
---@param name string?
local function push(client, path, name)
    local file <close>, problem = io.open(path, "rb")
    local text = file and file:read "a"
        or arguments.refuse("cannot read %s", problem or path .. ": it is a folder")
    -- Here a syntax error can name the file.
    local chunk, mistake = loadfile(path, "t")
    if not chunk then
        arguments.fail("%s", mistake)
    end
    local result = ask(client, "data_push", name or path:match "([^/]*)$":gsub("%.%w+$", ""), text)
    client.is_partial = result.live < result.members
    return client:print(result, function()
        return ("v%d live on %d/%d nodes\n"):format(result.version, result.live, result.members)
    end)
end

---@param words string[]
return function(words)
    local client = Client.new(words, 2, math.huge)
    local options, verb, values = client.options, client.options[1], {}
    if verb == "push" and #options <= 3 then
        return push(client, options[2], options[3])
    elseif verb ~= "get" and (verb ~= "set" or #options < 3) then
        error(arguments.MISUSE)
    end
    for i = 2, #options do
        values[i] = Client.value_of(options[i])
    end
    local value = ask(client, "data_" .. verb, table.unpack(values, 2, #options))
    io.write(verb == "set" and not options.json and "was " or "", json.encode(value), "\n")
end
