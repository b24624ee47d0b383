--- This node's figures in Prometheus's text format. Labels are service names, of which there are at
--- most MOST_NAMES, and peers; never handles or commands.
local figures = require "skynet.operate.figures"
local json = require "skynet.operate.json"

local MOST_NAMES = 200

---@alias skynet.operate.Family { [1]: string, [2]: string, [3]: string }

--- The name, the field, and the help. One whose name ends in _total is a counter.
---@type skynet.operate.Family[]
local OF_NODE = {
    { "process_cpu_seconds_total", "cpu", "CPU time of the process." },
    { "process_resident_memory_bytes", "resident", "Resident memory of the process." },
    { "skyharbor_uptime_seconds", "uptime", "Time since the node started." },
    { "skyharbor_ready", "is_ready", "1 from when the start service is up until the node stops." },
}
local OF_SERVICES = {
    { "skyharbor_services", "live", "Instances that are running." },
    { "skyharbor_services_ended_total", "ended", "Instances that have ended." },
    { "skyharbor_service_messages_total", "messages", "Messages handled." },
    { "skyharbor_service_cpu_seconds_total", "cpu", "Time spent handling messages." },
    { "skyharbor_service_memory_bytes", "memory", "Memory of Lua states." },
    { "skyharbor_service_queued_messages", "queue", "Messages that wait in mailboxes." },
    { "skyharbor_service_busy_seconds", "busy", "How long the turns under way have lasted." },
}
local OF_LINKS = {
    { "skyharbor_link_up", "is_up", "Links to the peer that are up." },
    { "skyharbor_link_round_trip_seconds", "round_trip", "Round trip of a heartbeat." },
    { "skyharbor_link_backlog_bytes", "backlog_bytes", "Queued or not yet acknowledged." },
    { "skyharbor_link_sent_bytes_total", "bytes_sent", "Bytes sent." },
    { "skyharbor_link_received_bytes_total", "bytes_received", "Bytes received." },
    { "skyharbor_link_sent_messages_total", "messages_sent", "Messages sent." },
    { "skyharbor_link_received_messages_total", "messages_received", "Messages received." },
    { "skyharbor_link_resets_total", "resets", "Connections replaced with nothing lost." },
    { "skyharbor_link_undelivered_total", "undelivered", "Sends dropped or never acknowledged." },
}

--- The names that have a label, for good, so that no series moves to another.
local labelled, labelled_count = {}, 0
--- A service that is ending is for a moment in no sum, and a counter must not go back.
---@type table<string, number>
local highest = {}

---@param text string
---@return string
local function quoted(text)
    return '"' .. json.valid_text(text):gsub('[\\"]', "\\%0"):gsub("\n", "\\n") .. '"'
end

---@param lines string[]
---@param families skynet.operate.Family[]
---@param rows table[]
---@param labels_of fun(row: table): string
local function add_families(lines, families, rows, labels_of)
    for _, family in ipairs(families) do
        local name, field, help = table.unpack(family)
        local is_counter, sums, order = name:find "_total$", {}, {}
        for _, row in ipairs(rows) do
            local series = name .. labels_of(row)
            order[#order + 1] = not sums[series] and series or nil
            sums[series] = (sums[series] or 0) + (row[field] or 0)
        end
        table.sort(order)
        lines[#lines + 1] = ("# HELP %s %s\n# TYPE %s %s"):format(
            name,
            help,
            name,
            is_counter and "counter" or "gauge"
        )
        for _, series in ipairs(order) do
            if is_counter and families == OF_SERVICES then
                highest[series] = math.max(highest[series] or 0, sums[series])
            end
            lines[#lines + 1] = ("%s %s"):format(series, highest[series] or sums[series])
        end
    end
end

---@param group skynet.operate.Group
local function service_label(group)
    if not labelled[group.name] and labelled_count < MOST_NAMES then
        labelled[group.name], labelled_count = true, labelled_count + 1
    end
    return ("{service=%s}"):format(quoted(labelled[group.name] and group.name or "(others)"))
end

---@async
---@return string
return function()
    local lines, summary = {}, figures.summary()
    summary.is_ready = summary.ready and 1 or 0
    for _, link in ipairs(summary.links) do
        link.is_up = link.state == "up" and 1 or 0
    end
    add_families(lines, OF_NODE, { summary }, function()
        return ""
    end)
    add_families(lines, OF_SERVICES, figures.groups(), service_label)
    add_families(lines, OF_LINKS, summary.links, function(link)
        return ("{kind=%s,peer=%s}"):format(quoted(link.kind), quoted(link.peer))
    end)
    return table.concat(lines, "\n") .. "\n"
end
