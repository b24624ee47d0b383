--- List the global and local names of a running mesh.
---
--- Usage: skyharbor names
local Client = require "skynet.operate.client"
local tables = require "skynet.operate.tables"

---@param words string[]
return function(words)
    local client, rows = Client.new(words, 0, 0), {}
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
        return tables.render(
            rows,
            { "NAME:name", "NODE:node", "ADDRESS:handle:address", "SERVICE:service" }
        )
    end)
end
