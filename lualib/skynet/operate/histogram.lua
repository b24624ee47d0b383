--- Durations counted in buckets, eight for each doubling, so a percentile is within 9%.
local histogram = {}

local STEPS = 8

---@alias skynet.operate.Histogram table<integer, integer>

---@param counts skynet.operate.Histogram
---@param ns number
function histogram.add(counts, ns)
    local bucket = math.ceil(math.log(math.max(ns, 1), 2) * STEPS)
    counts[bucket] = (counts[bucket] or 0) + 1
end

--- Adds histograms to those of the same names.
---@param into table<string, skynet.operate.Histogram>
---@param from table<string, skynet.operate.Histogram>
function histogram.merge(into, from)
    for name, counts in pairs(from) do
        into[name] = into[name] or {}
        for bucket, count in pairs(counts) do
            into[name][bucket] = (into[name][bucket] or 0) + count
        end
    end
end

--- The count, and times in seconds.
---@param counts skynet.operate.Histogram
---@return { count: integer, p50: number, p99: number, total: number }
function histogram.summarize(counts)
    local buckets, summary = {}, { count = 0, total = 0 }
    for bucket, count in pairs(counts) do
        buckets[#buckets + 1], summary.count = bucket, summary.count + count
    end
    table.sort(buckets)
    local seen = 0
    for _, bucket in ipairs(buckets) do
        local seconds = 2 ^ (bucket / STEPS) / 1e9
        seen, summary.total = seen + counts[bucket], summary.total + counts[bucket] * seconds
        summary.p50 = summary.p50 or seen >= summary.count * 0.5 and seconds or nil
        summary.p99 = summary.p99 or seen >= summary.count * 0.99 and seconds or nil
    end
    return summary
end

return histogram
