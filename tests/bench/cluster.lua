local test = require "skynet.test"
local bench = require "bench"
local workloads = require "portable_cluster"

for index, workload in ipairs(workloads) do
    bench.case(workload[1], workload[2], function()
        local first, second, client = test.cluster(3, bench.options())
        first:run(workloads.serve)
        second:run(workloads.serve)
        local seconds = bench.seconds
        return client:run(function()
            workloads.seconds = seconds
            return workloads[index][3]()
        end)
    end)
end
