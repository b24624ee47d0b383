--- This node's figures. The command line, the metrics and the page all read them from here.
local cluster = require "skynet.cluster.core"
local core = require "skynet.operate.core"
local directory = require "skynet.directory"
local harbor = require "skynet.harbor.core"
local skynet = require "skynet"

local figures = {}

--- Rates are between two censuses, which are at least the first and at most the second apart.
local SHORTEST_SPAN, LONGEST_SPAN = 20, 1000
local HISTORY_STEP, HISTORY_LENGTH = 400, 120

local census_at, has_rates = -math.huge, false

local function take_census()
    local span = skynet.now() - census_at
    census_at, has_rates = skynet.now(), span >= SHORTEST_SPAN and span <= LONGEST_SPAN
    core.take_census()
end

---@async
---@param with_rates? boolean
local function refresh(with_rates)
    if skynet.now() - census_at >= SHORTEST_SPAN then
        take_census()
    end
    if with_rates and not has_rates then
        skynet.sleep(SHORTEST_SPAN + 1)
        refresh()
    end
end

--- The handle that an address stands for, if it is one; else the text, as a service's name.
---@param target string
---@return integer|string
local function resolve(target)
    local global = directory.get("name", target)
    return #target <= #":00000000" and tonumber(target:match "^:(%x+)$" or "", 16)
        or skynet.localname(target)
        or global and global.owner
        or target
end

--- This node's services with an address or a name; all for nil.
---@param target? string
---@return integer[]
function figures.find(target)
    return core.handles(target and resolve(target))
end

--- Those of them with most of a figure, now. Their rates mean nothing.
---@param target string?
---@param figure string
---@param limit integer
---@return skynet.operate.Service[]
function figures.largest(target, figure, limit)
    take_census()
    return (core.services(target and resolve(target), figure, limit))
end

--- Waits for a survey's answers, but not for those of services that are stuck.
---@async
---@param survey skynet.operate.Survey
---@param patience number centiseconds without an answer
---@return any[][] rows
---@return integer unanswered
function figures.gather(survey, patience)
    local left, quiet = survey:unanswered(), 0
    while left > 0 and quiet < patience do
        skynet.sleep(1)
        quiet = survey:unanswered() < left and 0 or quiet + 1
        left = survey:unanswered()
    end
    return survey:rows(), left
end

--- A probe is sent through each queue. For one that does not get through in time, the delay is
--- what the service's pace makes it.
---@async
---@param rows skynet.operate.Service[]
local function add_delays(rows)
    local queued, began = {}, skynet.hpc()
    for _, row in ipairs(rows) do
        queued[#queued + 1] = row.queue > 0 and row.handle or nil
    end
    local measured = {}
    for _, answer in ipairs((figures.gather(core.survey("delay", queued), 10))) do
        measured[answer[1]] = answer[2]
    end
    for _, row in ipairs(rows) do
        local by_pace = row.message_rate > 0 and row.queue / row.message_rate or row.busy
        row.delay = row.queue == 0 and 0
            or measured[row.handle]
            or math.max(by_pace, (skynet.hpc() - began) / 1e9)
        row.state = row.busy >= 1 and "stuck"
            or row.paused and "paused"
            or (row.busy > 0 or row.queue > 0) and "busy"
            or "idle"
    end
end

---@async
---@param target string?
---@param sort string?
---@param limit integer
---@return { rows: skynet.operate.Service[], count: integer }
function figures.services(target, sort, limit)
    refresh(true)
    local rows, count = core.services(target and resolve(target), sort, limit)
    add_delays(rows)
    return { rows = rows, count = count }
end

--- Sums for each service name, with those of the instances that have ended.
---@async
---@return skynet.operate.Group[]
function figures.groups()
    refresh()
    return core.groups()
end

---@return { name: string, handle: integer, global: boolean, service: string? }[]
function figures.names()
    local names = {}
    local function add(name, handle, global)
        names[#names + 1] =
            { name = name, handle = handle, global = global, service = core.name_of(handle) }
    end
    for name, handle in pairs(core.local_names()) do
        add(name, handle, false)
    end
    for name, entry in pairs(directory.list "name") do
        if entry.owner >> 24 == skynet.self() >> 24 then
            add(name, entry.owner, true)
        end
    end
    return names
end

---@return skynet.cluster.Link[] links each with its `peer` and `kind`
local function links()
    local all = {}
    local function add(link, peer, kind, state)
        link.peer, link.kind, link.state = peer, kind, state
        link.round_trip, link.round_trip_ms = link.round_trip_ms and link.round_trip_ms / 1000, nil
        all[#all + 1] = link
    end
    for _, node in ipairs(harbor.nodes()) do
        if node.id ~= skynet.self() >> 24 then
            add(node.link or {}, tostring(node.id), "harbor", node.up and "up" or "down")
        end
    end
    local named, others = cluster.nodes()
    for name, node in pairs(named) do
        for _, link in ipairs(node.links) do
            add(link, name, "cluster", link.state)
        end
    end
    for _, link in ipairs(others) do
        add(link, link.name or "(unnamed)", "cluster", link.state)
    end
    return all
end

--- Totals over the last minutes, for as long as somebody asks for summaries.
---@type { time: number, messages: integer, cpu: number, bytes: integer }[]
local history = {}

--- Each link's messages both ways at the history's last step, and their rate up to there.
---@type table<string, { messages: integer, rate: number? }>
local traffic = {}

local function remember(summary)
    local last, now = history[#history], skynet.time()
    if last and now - last.time < HISTORY_STEP / 100 then
        return
    end
    local bytes, earlier = 0, traffic
    traffic = {}
    for _, link in ipairs(summary.links) do
        local messages = (link.messages_sent or 0) + (link.messages_received or 0)
        local before = earlier[link.peer]
        traffic[link.peer] = {
            messages = messages,
            rate = before and math.max(messages - before.messages, 0) / (now - last.time),
        }
        bytes = bytes + (link.bytes_sent or 0)
    end
    history[#history + 1] =
        { time = now, messages = summary.messages, cpu = summary.cpu, bytes = bytes }
    if #history > HISTORY_LENGTH then
        table.remove(history, 1)
    end
end

---@async
---@param with_history? boolean
---@return table
function figures.summary(with_history)
    local summary = core.process()
    summary.address = skynet.getenv "advertise" or skynet.getenv "address"
    summary.uptime, summary.links = skynet.now() / 100, links()
    summary.services, summary.messages, summary.queued = 0, 0, 0
    for _, group in ipairs(figures.groups()) do
        summary.services = summary.services + group.live
        summary.messages = summary.messages + group.messages
        summary.queued = summary.queued + group.queue
    end
    local busiest = core.services(nil, "busy", 1)[1]
    summary.state = busiest and busiest.busy >= 1 and "stuck service"
        or summary.ready and "ready"
        or "not ready"
    remember(summary)
    for _, link in ipairs(summary.links) do
        link.message_rate = traffic[link.peer] and traffic[link.peer].rate
    end
    summary.history = with_history and history or nil
    return summary
end

return figures
