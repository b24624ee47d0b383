--- List the global and local names of a running mesh.
---
--- Usage: skyharbor names
---
--- Every operator's command takes -c CONFIG or --pid PID to choose among the nodes on this machine,
--- --node NODE to ask one node of the mesh alone, and --json.
local Client = require "skynet.operate.client"

---@param words string[]
return function(words)
    local client, rows = Client.new(words, "names", 0, 0), {}
    for node, names in client:results(5, "names") do
        for _, name in ipairs(names) do
            rows[#rows + 1], name.node = name, node
        end
    end
    table.sort(rows, function(a, b)
        if a.global ~= b.global then
            return a.global
        end
        return a.name < b.name or a.name == b.name and a.handle < b.handle
    end)
    return client:print(rows, function()
        return Client.table(
            rows,
            { "NAME:name", "NODE:node", "ADDRESS:handle:address", "SERVICE:service" }
        )
    end)
end
