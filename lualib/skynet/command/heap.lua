--- Show a service's largest tables, and their growth since the last look.
---
--- Usage: skyharbor heap SERVICE [--limit N]
---
--- Of several instances on a node, it takes the one with most memory. The service handles nothing
--- else while its tables are walked. Sizes are estimates.
local Client = require "skynet.operate.client"
local tables = require "skynet.operate.tables"

---@param words string[]
return function(words)
    local client, reports = Client.new(words, 1, 1, { limit = "count" }), {}
    for node, report in client:results(30, "heap", client.options[1], client.options.limit or 15) do
        reports[#reports + 1], report.node = report, node
    end
    if not reports[1] and not client.is_partial then
        Client.no_such(client.options[1])
    end
    return client:print(reports, function()
        local texts = {}
        for i, report in ipairs(reports) do
            texts[i] = tables.plain(
                ("%s :%08x on node %s%s"):format(
                    report.name,
                    report.handle,
                    report.node,
                    report.is_first and "; run this again to see growth" or ""
                )
            ) .. "\n" .. tables.render(report.tables, {
                "SIZE:bytes:bytes",
                "GROWTH:bytes_growth:bytes",
                "ENTRIES:entries:number",
                "GROWTH:entries_growth:number",
                "TABLE:path",
            })
        end
        return table.concat(texts, "\n")
    end)
end
