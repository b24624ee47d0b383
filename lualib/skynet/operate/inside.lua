--- What runs inside a service for the inspector. Requests are observed only while somebody looks.
local core = require "skynet.operate.core"
local skynet = require "skynet"

local inside = {}

local MOST_COMMANDS = 200
local REMEMBERED = 1000 -- tables, whose growth the next look can tell

--- By command, while they are measured.
---@type table<string, skynet.operate.Histogram>?
local histograms
local command_count, measure_timer = 0, nil

---@type { prefix: string, command: string?, timer: integer }?
local trap

local Timing = {}

function Timing:__close()
    if not histograms then
        return
    end
    local name = (histograms[self.command] or command_count < MOST_COMMANDS) and self.command
        or "(others)"
    if not histograms[name] then
        histograms[name], command_count = {}, command_count + 1
    end
    require("skynet.operate.histogram").add(histograms[name], skynet.hpc() - self.began)
end

---@async
---@param dispatch function
local function observer(dispatch, session, source, ...)
    local first = ...
    local is_name = type(first) == "string" and #first <= 64 or math.type(first) == "integer"
    local command = is_name and tostring(first) or "(unnamed)"
    if trap and (not trap.command or trap.command == command) then
        core.begin_trace(("%s-%x"):format(trap.prefix, skynet.self()), command)
        inside.arm_trace(nil)
    end
    local _ <close> = setmetatable({ command = command, began = skynet.hpc() }, Timing)
    dispatch(session, source, ...)
end

local function update_observer()
    core.observe((histograms or trap) and observer or nil)
end

--- What has been measured since the last call. It goes on for `seconds` after each.
---@param seconds number
---@return table<string, skynet.operate.Histogram>
function inside.measure(seconds)
    local measured = histograms or {}
    histograms, command_count = {}, 0
    skynet.cancel(measure_timer)
    measure_timer = skynet.timeout(seconds * 100, function()
        histograms = nil
        update_observer()
    end)
    update_observer()
    return measured
end

---@param prefix string? nil disarms
---@param command? string
---@param seconds? number
function inside.arm_trace(prefix, command, seconds)
    skynet.cancel(trap and trap.timer)
    trap = prefix
            and {
                prefix = prefix,
                command = command,
                timer = skynet.timeout(seconds * 100, inside.arm_trace),
            }
        or nil
    update_observer()
end

--- The last look's rows, by path.
---@type table<string, { bytes: integer, entries: integer }>?
local last_look

---@param limit integer
---@return { tables: table[], is_first: boolean }
function inside.heap(limit)
    local earlier, tables = last_look, {}
    local largest = core.largest_tables(_G, package.loaded, earlier, math.max(limit, REMEMBERED))
    last_look = {}
    for i, found in ipairs(largest) do
        local row = { path = found[1], bytes = found[2], entries = found[3] }
        local before = earlier and (earlier[row.path] or { bytes = 0, entries = 0 })
        if before then
            row.bytes_growth = row.bytes - before.bytes
            row.entries_growth = row.entries - before.entries
        end
        last_look[row.path] = last_look[row.path] or row
        tables[i] = i <= limit and row or nil
    end
    return { tables = tables, is_first = not earlier }
end

return inside
