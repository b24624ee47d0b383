-- Benchmarks as test cases. Each runs on fresh nodes with default settings, and prints one line.
-- BENCH_SECONDS sets how long a rate is measured.
local skynet = require "skynet"
local test = require "skynet.test"

local bench = {}

bench.seconds = tonumber(os.getenv "BENCH_SECONDS") or 1

-- Runs `step` in `width` coroutines until the time is up. It returns how many operations it did.
function bench.rate(width, step)
    local start, done, lanes = skynet.hpc(), 0, {}
    local deadline = start + bench.seconds * 1e9
    for lane = 1, width do
        lanes[lane] = test.async(function()
            repeat
                local count = step(lane)
                done = done + count
            until skynet.hpc() > deadline
        end)
    end
    for _, lane in ipairs(lanes) do
        lane:join()
    end
    return done / ((skynet.hpc() - start) / 1e9)
end

function bench.options(config)
    config = config or {}
    config.thread = test.UNSET
    return { config = config }
end

-- `measure` runs in the case's own node, and returns the figures.
function bench.case(name, unit, measure)
    test.case(name, { real_time = true, timeout = 60 + 2 * bench.seconds }, function()
        local texts = {}
        for i, figure in ipairs { measure() } do
            texts[i] = (figure < 1 and "%.2f" or figure < 100 and "%.1f" or "%.0f"):format(figure)
        end
        test.note(("%-24s %12s %s"):format(name, table.concat(texts, ", "), unit))
    end)
end

-- `workload` runs in a lone node.
function bench.alone(name, unit, workload, config)
    bench.case(name, unit, function()
        return test.node(bench.options(config)):run(workload)
    end)
end

return bench
