--- Watch the busiest services, or one service's commands.
---
--- Usage: skyharbor top [SERVICE] [--sort FIGURE] [--limit N] [--interval SECONDS] [--count N]
---
--- On a terminal it goes on until q or Ctrl-C, and c, m, r, u and d sort by CPU, messages, memory,
--- queue and delay. Otherwise it prints once, or --count times. With SERVICE it also shows the
--- count, median and 99th percentile of each command, from when a handler starts to its end.
local Client = require "skynet.operate.client"
local histogram = require "skynet.operate.histogram"
local listing = require "skynet.operate.listing"
local skynet = require "skynet"
local system = require "skynet.toolkit.system"
local tables = require "skynet.operate.tables"

local SORT_BY_KEY = { c = "cpu", m = "messages", r = "memory", u = "queue", d = "delay" }
local KINDS = { sort = "text", limit = "count", interval = "seconds", count = "count" }
local COMMAND_COLUMNS =
    { "COMMAND:command", "COUNT:count:number", "P50:p50:time", "P99:p99:time", "TOTAL:total:time" }
-- Commands are measured for this much longer than the interval, since a look takes time too.
local SPARE_SECONDS = 15
local CLEAR = "\27[H\27[2J"

--- Adds what has been measured since the last time, and gives the rows for all so far.
---@param client skynet.operate.Client
---@param all table<string, skynet.operate.Histogram>
---@return table[]
local function fetch_commands(client, all)
    local seconds = (client.options.interval or 1) + SPARE_SECONDS
    for _, histograms in client:results(5, "commands", client.options[1], seconds) do
        histogram.merge(all, histograms)
    end
    local rows = {}
    for command, counts in pairs(all) do
        rows[#rows + 1] = histogram.summarize(counts)
        rows[#rows].command = command
    end
    table.sort(rows, function(a, b)
        return a.total > b.total
    end)
    return rows
end

--- Keys are read from a terminal only.
---@async
---@param view { sort: string, is_over: boolean? }
local function read_keys(view)
    local socket = require "skynet.socket"
    local input = system.read_keys_singly() and socket.stdin()
    while input and not view.is_over do
        local key = socket.read(input, 1)
        view.sort, view.is_over = SORT_BY_KEY[key] or view.sort, key == "q" or not key
        skynet.wakeup(view)
    end
end

---@async
---@param words string[]
return function(words)
    local client = Client.new(words, 0, 1, KINDS)
    local options, measured = client.options, {}
    local is_live = system.on_terminal and not options.json and not options.count
    local view, status = { sort = options.sort or "cpu" }, 0
    listing.fetch(client, options[1], view.sort, 1)
    if options[1] then
        fetch_commands(client, {})
    end
    if is_live then
        skynet.fork(read_keys, view)
    end
    for _ = 1, is_live and math.maxinteger or options.count or 1 do
        skynet.sleep((options.interval or 1) * 100, view)
        if view.is_over then
            break
        end
        local rows, count =
            listing.fetch(client, options[1], view.sort, options.limit or (options[1] and 5 or 20))
        local commands = options[1] and fetch_commands(client, measured)
        status = client:print({ services = rows, commands = commands }, function()
            return (is_live and CLEAR .. "by " .. view.sort .. "; c m r u d sort, q quits\n" or "")
                .. listing.render(rows, count)
                .. (commands and "\n" .. tables.render(commands, COMMAND_COLUMNS) or "")
        end)
        if not io.stdout:flush() then
            return 1
        end
    end
    return status
end
