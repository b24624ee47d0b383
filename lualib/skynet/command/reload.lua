--- Give every instance of a service or module its new code, keeping its state.
---
--- Usage: skyharbor reload NAME [--dry-run]
---
--- NAME is a service, a module or a file's path. Each node reads its own copy of the file. Nothing
--- changes unless every instance on every node can take it; --dry-run only finds that out.
--- Functions are replaced and added, and the file's top level is not run again. The manual's page
--- on operating says what that cannot reach.
local Client = require "skynet.operate.client"
local arguments = require "skynet.toolkit.arguments"
local tables = require "skynet.operate.tables"

local SECONDS = 600

---@param answers skynet.operate.Answer[]
---@return skynet.reload.Report
local function add_up(answers)
    local sum = { total = 0, done = 0, notes = {}, errors = {} }
    for _, answer in ipairs(answers) do
        local report = answer.result
            or {
                total = 0,
                done = 0,
                notes = {},
                errors = { [("node %s: %s"):format(answer.node, answer.error)] = 1 },
            }
        sum.total, sum.done = sum.total + report.total, sum.done + report.done
        sum.is_found = sum.is_found or report.is_found
        for _, kind in ipairs { "notes", "errors" } do
            for text, count in pairs(report[kind]) do
                sum[kind][text] = (sum[kind][text] or 0) + count
            end
        end
    end
    return sum
end

---@param label string
---@param counts table<string, integer>
---@return string
local function lines_of(label, counts)
    local lines = {}
    for text, count in pairs(counts) do
        lines[#lines + 1] = ("%s: %s%s\n"):format(
            label,
            tables.plain(text),
            count > 1 and (" (%d times)"):format(count) or ""
        )
    end
    table.sort(lines)
    return table.concat(lines)
end

---@param words string[]
return function(words)
    local client = Client.new(words, 1, 1, { ["dry-run"] = "flag" })
    local name, is_trial = client.options[1], client.options["dry-run"] ~= nil
    local report = add_up(client:ask_all(SECONDS, "prepare_reload", name, is_trial))
    if not report.is_found and not next(report.errors) then
        arguments.fail("no running service has loaded %s, and it is on no node's paths", name)
    end
    local is_applied = not is_trial and not next(report.errors)
    if is_applied then
        report = add_up(client:ask_all(SECONDS, "commit_reload", name))
    end
    report.applied, client.is_partial = is_applied, next(report.errors) ~= nil
    return client:print(report, function()
        local outcome = is_applied and "%d/%d updated\n"
            or client.is_partial and "nothing was changed\n"
            or "%d/%d can be updated\n"
        return lines_of("error", report.errors)
            .. lines_of("note", report.notes)
            .. outcome:format(report.done, report.total)
    end)
end
