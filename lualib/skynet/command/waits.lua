--- Show who waits for whom, and where; also cycles and services that are stuck.
---
--- Usage: skyharbor waits [--over SECONDS] [--limit N]
---
--- It lists the calls, and the handlers that keep a caller waiting, which have been blocked for
--- longer than --over, by default 0.1. Alike waits are one row, with the age of the oldest.
--- Stuck services, cycles and the oldest come first. The limit is 1000 unless it is given.
local Client = require "skynet.operate.client"
local tables = require "skynet.operate.tables"

--- Numbers the services so that those on a cycle together, and no others, have the same number.
---@param edges table<string, string[]>
---@return table<string, integer>
local function components(edges)
    local order, low, component, stack, count = {}, {}, {}, {}, 0
    local function visit(id)
        count = count + 1
        order[id], low[id], stack[#stack + 1] = count, count, id
        for _, target in ipairs(edges[id] or {}) do
            if not order[target] then
                visit(target)
            end
            low[id] = component[target] and low[id] or math.min(low[id], low[target])
        end
        while low[id] == order[id] and not component[id] do
            component[table.remove(stack)] = order[id]
        end
    end
    for id in pairs(edges) do
        if not order[id] then
            visit(id)
        end
    end
    return component
end

---@param words string[]
return function(words)
    local client = Client.new(words, 0, 0, { over = "seconds", limit = "count" })
    local rows, edges = {}, {}
    for node, waits in client:results(10, "waits", client.options.over or 0.1) do
        for _, row in ipairs(waits) do
            rows[#rows + 1], row.node = row, node
            if row.target_id then
                edges[row.id] = edges[row.id] or {}
                table.insert(edges[row.id], row.target_id)
            end
        end
    end
    local component = components(edges)
    for _, row in ipairs(rows) do
        row.cycle = row.target_id ~= nil and component[row.id] == component[row.target_id]
        row.mark = row.cycle and "CYCLE" or row.stuck and "STUCK" or ""
        row.target = row.target or row.stuck and "(does not return)" or "(a lock, socket or timer)"
    end
    table.sort(rows, function(a, b)
        return a.mark > b.mark or a.mark == b.mark and a.seconds > b.seconds
    end)
    local count = #rows
    rows = table.move(rows, 1, math.min(count, client.options.limit or 1000), 1, {})
    return client:print(rows, function()
        return not rows[1] and "nothing is waiting\n" or tables.render(rows, {
            ":mark", "NODE:node", "ADDRESS:handle:address", "NAME:name", "WAITS FOR:target",
            "COUNT:count:number", "OLDEST:seconds:time", "AT:place",
        }, count)
    end)
end
