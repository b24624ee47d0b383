--- Show the nodes of a running mesh, and their links.
---
--- Usage: skyharbor nodes
local Client = require "skynet.operate.client"
local tables = require "skynet.operate.tables"

---@param words string[]
return function(words)
    local client, nodes, links = Client.new(words, 0, 0), {}, {}
    for i, answer in ipairs(client:ask_all(2, "summary")) do
        nodes[i] = answer.result or { state = "no answer", error = answer.error, links = {} }
        nodes[i].node, client.is_partial = answer.node, client.is_partial or not answer.result
        for _, link in ipairs(nodes[i].links) do
            links[#links + 1], link.node = link, answer.node
        end
    end
    return client:print(nodes, function()
        return tables.render(nodes, {
            "NODE:node", "STATE:state", "ADDRESS:address", "PID:pid:number", "UP:uptime:time",
            "SERVICES:services:number", "QUEUED:queued:number", "MEMORY:resident:bytes",
        }) .. (not links[1] and "" or "\n" .. tables.render(links, {
            "FROM:node", "TO:peer", "KIND:kind", "STATE:state", "ROUND TRIP:round_trip:time",
            "BACKLOG:backlog_bytes:bytes", "SENT:messages_sent:count", "RESETS:resets:number",
            "UNDELIVERED:undelivered:number",
        }))
    end)
end
