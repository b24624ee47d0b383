--- Sample where a service's Lua code spends its CPU time.
---
--- Usage: skyharbor profile SERVICE [--seconds N] [--folded] [--limit N]
---
--- It samples every instance about a thousand times a second, for 5 seconds unless told otherwise.
--- --folded prints each stack with its count, as flame graph tools read them.
local Client = require "skynet.operate.client"
local arguments = require "skynet.toolkit.arguments"
local tables = require "skynet.operate.tables"

---@param counts table<string, integer>
---@param limit integer
---@return string
local function hottest_lines(counts, limit)
    local rows, by_line, total = {}, {}, 0
    for stack, count in pairs(counts) do
        local caller, line = (";" .. stack):match "([^;]*);([^;]*)$"
        if not by_line[line] then
            by_line[line] = { line = line, samples = 0, most = 0 }
            rows[#rows + 1] = by_line[line]
        end
        local row = by_line[line]
        row.samples, total = row.samples + count, total + count
        if count > row.most then
            row.most, row.caller = count, caller ~= "" and caller or nil
        end
    end
    table.sort(rows, function(a, b)
        return a.samples > b.samples
    end)
    for i, row in ipairs(rows) do
        row.share, rows[i] = row.samples / total, i <= limit and row or nil
    end
    return total == 0 and "no samples: it ran no Lua code meanwhile\n"
        or tables.render(
            rows,
            { "SHARE:share:share", "SAMPLES:samples:number", "LINE:line", "MOSTLY FROM:caller" }
        )
end

---@param words string[]
return function(words)
    local client =
        Client.new(words, 1, 1, { seconds = "seconds", folded = "flag", limit = "count" })
    local seconds, counts = client.options.seconds or 5, nil
    if seconds > 600 then
        arguments.refuse("--seconds is at most 600")
    end
    for _, stacks in client:results(seconds + 5, "profile", client.options[1], seconds) do
        counts = counts or {}
        for stack, count in pairs(stacks) do
            counts[stack] = (counts[stack] or 0) + count
        end
    end
    counts = counts or Client.no_such(client.options[1])
    return client:print(counts, function()
        if not client.options.folded then
            return hottest_lines(counts, client.options.limit or 20)
        end
        local lines = {}
        for stack, count in pairs(counts) do
            lines[#lines + 1] = ("%s %d\n"):format(tables.plain(stack), count)
        end
        table.sort(lines)
        return table.concat(lines)
    end)
end
