--- Looking into this node's services: what they wait for, where their time goes, what they hold.
local core = require "skynet.operate.core"
local figures = require "skynet.operate.figures"
local skynet = require "skynet"

local diagnosis = {}

local MOST_INSTANCES, MOST_TRACES, MOST_STEPS, MOST_STACKS = 1000, 32, 10000, 100000

---@param target string
---@return integer[] handles
function diagnosis.locate(target)
    return figures.find(target)
end

--- Has each Lua service among `handles` run a function of skynet.operate.inside, a few at a time.
---@async
---@param handles integer[]
---@param seconds number for each
---@param name string
---@return table<integer, any> results
---@return table<integer, string> errors but for those that have ended meanwhile
function diagnosis.ask_inside(handles, seconds, name, ...)
    local arguments, results, errors = table.pack(...), {}, {}
    local taken, lanes = 0, math.min(#handles, 64)
    ---@async
    local function lane()
        while taken < #handles do
            taken = taken + 1
            local handle = handles[taken]
            if select(2, core.name_of(handle)) then
                local ok, result = pcall(
                    skynet.calltimeout,
                    seconds * 100,
                    handle,
                    "debug",
                    "OPERATE",
                    name,
                    table.unpack(arguments, 1, arguments.n)
                )
                results[handle] = ok and result or nil
                errors[handle] = not ok
                        and core.name_of(handle)
                        and result:gsub("^call failed: ", "")
                    or nil
            end
        end
        lanes = lanes - 1
        return lanes == 0 and skynet.wakeup(results)
    end
    for _ = 1, lanes do
        skynet.fork(lane)
    end
    if lanes > 0 then
        skynet.wait(results)
    end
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
local function sample(handles, seconds)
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
    return handles[1] and sample(handles, seconds)
end

---- Waits

---@async
---@param handle integer
---@return string
local function line_of_stuck(handle)
    local commonest, most = "in a blocking call", 0
    for stack, count in pairs(sample({ handle }, 0.1)) do
        if count > most then
            commonest, most = stack:match "%(([^(]*)%)$" or stack, count
        end
    end
    return commonest
end

--- An id that no service of another node or mesh has, for ":hex" or a local name.
---@param address string
---@return string?
function diagnosis.identify(address)
    local handle = tonumber(address:match "^:(%x+)$" or "", 16) or skynet.localname(address)
    if not handle then
        return nil
    end
    local life = core.process().life
    for _, member in ipairs(require("skynet.harbor.core").nodes()) do
        life = member.id == handle >> 24 and member.incarnation or life
    end
    return ("%x:%x"):format(life, handle)
end

---@async
---@param target string as errors show it
---@param handle integer
---@return string?
local function identify_target(target, handle)
    local cluster = require "skynet.cluster.core"
    local address, node = target:match "^([@.:]%S+) on node (%S+)$"
    if not (cluster.nodes()[node] or {}).links then
        return handle ~= 0 and diagnosis.identify(skynet.address(handle)) or nil
    elseif cluster.nodes()[node].state == "up" then
        address = address:find "^@" and skynet.address(cluster.query(node, address:sub(2)))
            or address
        return cluster.calltimeout(100, node, ".inspector", "identify", address)
    end
end

--- Alike waits are one row, with their number and the age of the oldest.
---@async
---@param least_seconds number
---@return table[]
function diagnosis.waits(least_seconds)
    local survey = core.survey("waits", figures.find(), tostring(least_seconds))
    local held = core.services(nil, "busy", 16)
    local rows, by_key, ids = {}, {}, {}
    for _, answer in ipairs((figures.gather(survey, 20))) do
        local handle, name, target, target_handle, seconds, place = table.unpack(answer)
        local key = ("%d %s %s"):format(handle, target, place)
        if ids[target] == nil then
            local ok, id = pcall(identify_target, target, target_handle)
            ids[target] = ok and id or false
        end
        if not by_key[key] then
            by_key[key] = {
                handle = handle,
                name = name,
                place = place,
                count = 0,
                seconds = 0,
                target = target ~= "" and target or nil,
                target_id = ids[target] or nil,
            }
            rows[#rows + 1] = by_key[key]
        end
        by_key[key].count, by_key[key].seconds =
            by_key[key].count + 1, math.max(by_key[key].seconds, seconds)
    end
    for _, service in ipairs(held) do
        if service.busy >= math.max(least_seconds, 0.1) and service.handle ~= skynet.self() then
            rows[#rows + 1] = {
                handle = service.handle,
                name = service.name,
                count = 1,
                seconds = service.busy,
                stuck = true,
                place = line_of_stuck(service.handle),
            }
        end
    end
    local prefix = diagnosis.identify(skynet.address(skynet.self())):match "^%x+:"
    for _, row in ipairs(rows) do
        row.id = ("%s%x"):format(prefix, row.handle)
    end
    return rows
end

---- Commands and heaps

--- The histograms of each command since the last time, summed over the instances.
---@async
---@param target string
---@return table<string, table<integer, integer>>?
function diagnosis.commands(target)
    local handles, merged = find_some(target, MOST_INSTANCES), {}
    for _, histograms in pairs((diagnosis.ask_inside(handles, 1, "measure"))) do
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
    local largest = figures.services(target, "memory", 1).rows[1]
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
