--- Looking into this node's services: where their time goes, and what they hold.
local Event = require "skynet.toolkit.event"
local core = require "skynet.operate.core"
local figures = require "skynet.operate.figures"
local skynet = require "skynet"

local diagnosis = {}

local MOST_INSTANCES, MOST_TRACES, MOST_STEPS, MOST_STACKS = 1000, 32, 10000, 100000
local LANES = 64

---@param target string
---@return integer[] handles
function diagnosis.locate(target)
    return figures.find(target)
end

--- Has each Lua service among `handles` run a function of skynet.operate.inside, or "reload", a few
--- at a time.
---@async
---@param handles integer[]
---@param seconds number for each
---@param name string
---@return table<integer, any> results
---@return table<integer, string> errors but for those that have ended meanwhile
function diagnosis.ask_inside(handles, seconds, name, ...)
    local request, results, errors = table.pack("OPERATE", name, ...), {}, {}
    ---@async
    Event.each(handles, LANES, function(handle)
        if not select(2, core.name_of(handle)) then
            return
        end
        local ok, result = pcall(
            skynet.calltimeout, seconds * 100, handle, "debug", table.unpack(request, 1, request.n))
        if ok then
            results[handle] = result
        elseif core.name_of(handle) then
            errors[handle] = result:gsub("^call failed: ", "")
        end
    end)
    return results, errors
end

---@param target string
---@param most integer
---@return integer[]
local function find_some(target, most)
    return { table.unpack(figures.find(target), 1, most) }
end

---- Profiles

---@class skynet.operate.Profile
---@field handles table<integer, true>
---@field counts table<string, integer> by stack
---@field size integer

--- Those under way.
---@type table<skynet.operate.Profile, true>
local profiles = {}

---@param source integer
---@param stack string
function diagnosis.note_sample(source, stack)
    for profile in pairs(profiles) do
        local count = profile.counts[stack]
        if profile.handles[source] and (count or profile.size < MOST_STACKS) then
            profile.counts[stack], profile.size =
                (count or 0) + 1, profile.size + (count and 0 or 1)
        end
    end
end

---@async
---@param handles integer[]
---@param seconds number
---@return table<string, integer> counts by stack
function diagnosis.sample(handles, seconds)
    local profile = { handles = {}, counts = {}, size = 0 }
    profiles[profile] = true
    for _, handle in ipairs(handles) do
        profile.handles[handle] = true
        core.mark_sampled(handle, true)
    end
    core.sample_for(seconds * 100)
    skynet.sleep(seconds * 100)
    profiles[profile] = nil
    for _, handle in ipairs(handles) do
        local wanted = false
        for other in pairs(profiles) do
            wanted = wanted or other.handles[handle] == true
        end
        core.mark_sampled(handle, wanted)
    end
    return profile.counts
end

---@async
---@param target string
---@param seconds number
---@return table<string, integer>? counts nil when there is no such service here
function diagnosis.profile(target, seconds)
    local handles = figures.find(target)
    return handles[1] and diagnosis.sample(handles, seconds)
end

---- Commands and heaps

--- The histograms of each command since the last time, summed over the instances.
---@async
---@param target string
---@param seconds number for which they go on being measured
---@return table<string, table<integer, integer>>?
function diagnosis.commands(target, seconds)
    local handles, merged = find_some(target, MOST_INSTANCES), {}
    for _, histograms in pairs((diagnosis.ask_inside(handles, 1, "measure", seconds))) do
        require("skynet.operate.histogram").merge(merged, histograms)
    end
    return handles[1] and merged
end

--- Of the instance that holds most.
---@async
---@param target string
---@param limit integer
---@return table?
function diagnosis.heap(target, limit)
    local largest = figures.largest(target, "memory", 1)[1]
    if not largest then
        return nil
    end
    local results, errors = diagnosis.ask_inside({ largest.handle }, 25, "heap", limit)
    local report = results[largest.handle]
        or error(errors[largest.handle] or "it is not a Lua service", 0)
    report.handle, report.name = largest.handle, largest.name
    return report
end

---- Traces

---@type table<string, table[]>
local steps_by_trace = {}
---@type string[]
local trace_order = {}
---@type table<string, integer[]>
local armed = {}

---@async
---@param prefix string
function diagnosis.disarm_trace(prefix)
    local handles = armed[prefix] or {}
    armed[prefix] = nil
    diagnosis.ask_inside(handles, 1, "arm_trace", nil)
end

--- Has the next matching request of each instance traced, under an id that starts with `prefix`.
---@async
---@param target string
---@param command string?
---@param prefix string
---@param seconds number
---@return integer instances
function diagnosis.arm_trace(target, command, prefix, seconds)
    local handles = find_some(target, MOST_INSTANCES)
    armed[prefix] = handles
    skynet.timeout(seconds * 100, function()
        armed[prefix] = nil
    end)
    diagnosis.ask_inside(handles, 1, "arm_trace", prefix, command, seconds)
    return #handles
end

---@param source integer
---@param tag string
function diagnosis.note_step(source, tag, event, name, place, detail, ns)
    local prefix = tag:match "^[^-]*"
    if not steps_by_trace[prefix] then
        steps_by_trace[prefix], trace_order[#trace_order + 1] = {}, prefix
        steps_by_trace[#trace_order > MOST_TRACES and table.remove(trace_order, 1) or ""] = nil
    end
    local steps = steps_by_trace[prefix]
    if #steps < MOST_STEPS then
        steps[#steps + 1] = {
            handle = source,
            tag = tag,
            event = event,
            name = name,
            place = place,
            detail = detail,
            ns = ns,
        }
    end
end

---@param prefix string
---@return table[]
function diagnosis.trace_steps(prefix)
    return steps_by_trace[prefix] or {}
end

return diagnosis
