--- The table of services that `services` and `top` show.
local Client = require "skynet.operate.client"
local arguments = require "skynet.toolkit.arguments"
local tables = require "skynet.operate.tables"

local listing = {}

--- The figure that each node sorts by, and the field that the whole is sorted by.
local ORDERS = {
    cpu = { "cpu_rate" },
    messages = { "message_rate" },
    memory = { "memory" },
    queue = { "queue" },
    delay = { "queue", "delay" },
    time = { "cpu" },
}

---@param client skynet.operate.Client
---@param target string?
---@param sort string?
---@param limit integer
---@return skynet.operate.Service[] rows
---@return integer count of all, shown or not
function listing.fetch(client, target, sort, limit)
    local order = sort
        and (
            ORDERS[sort]
            or arguments.refuse(
                "--sort is %q; it must be cpu, messages, memory, queue, delay or time",
                sort
            )
        )
    local rows, count = {}, 0
    for node, listed in client:results(5, "services", target, order and order[1], limit) do
        count = count + listed.count
        for _, row in ipairs(listed.rows) do
            rows[#rows + 1], row.node = row, node
        end
    end
    if order then
        local field = order[#order]
        table.sort(rows, function(a, b)
            return a[field] > b[field] or a[field] == b[field] and a.handle < b.handle
        end)
    end
    if target and count == 0 then
        Client.no_such(target)
    end
    return table.move(rows, 1, math.min(#rows, limit), 1, {}), count
end

---@param rows skynet.operate.Service[]
---@param count integer
---@return string
function listing.render(rows, count)
    return tables.render(rows, {
        "NODE:node",
        "ADDRESS:handle:address",
        "NAME:name",
        "STATE:state",
        "CPU:cpu_rate:share",
        "MSG/S:message_rate:count",
        "TIME:cpu:time",
        "MEMORY:memory:bytes",
        "QUEUE:queue:number",
        "DELAY:delay:time",
    }, count)
end

return listing
