-- How a mesh grows, on one machine. Prints a Markdown table for each store.
-- MESH_SIZES="3 10" chooses the sizes.
local datacenter = require "skynet.datacenter"
local directory = require "skynet.directory"
local etcd = require "tests.etcd.lib.etcd"
local harbor = require "skynet.harbor"
local skynet = require "skynet"
local test = require "skynet.test"

local JOINS, NAMES, WRITES, IDLE_SECONDS = 3, 9, 31, 2

local function median_of(count, measure)
    local samples = {}
    for i = 1, count do
        samples[i] = measure(i)
    end
    table.sort(samples)
    return samples[count // 2 + 1]
end

local function ms_since(time)
    return (skynet.hpc() - time) / 1e6
end

local function on_all(nodes, f, ...)
    local jobs, results = {}, {}
    for i, node in ipairs(nodes) do
        jobs[i] = node:async(f, ...)
    end
    for i, job in ipairs(jobs) do
        results[i] = job:join()
    end
    return results
end

local function await_links(size)
    test.eventually(function()
        local up = 0
        for _, node in ipairs(harbor.nodes()) do
            up = up + (node.up and 1 or 0)
        end
        return up == size
    end, "every link is up", 60)
end

-- From starting the process until it has a link to every other node.
local function join_ms(nodes)
    local last = nodes[#nodes]
    return median_of(JOINS, function()
        last:stop()
        nodes[1]:run(await_links, #nodes - 1)
        local began = skynet.hpc()
        last:start()
        last:run(await_links, #nodes)
        return ms_since(began)
    end)
end

local function name_ms(nodes)
    on_all(nodes, function()
        _G.seen_at = {}
        directory.watch("name", function(entry) _G.seen_at[entry.key] = skynet.hpc() end)
    end)
    local registered_at = nodes[#nodes]:run(function()
        require "skynet.manager"
        local times = {}
        for i = 1, NAMES do
            times[i] = skynet.hpc()
            skynet.register("NAME" .. i)
            datacenter.set("bench", i) -- returns when every node has the name too
        end
        return times
    end)
    local seen = on_all(nodes, function()
        return test.eventually(function() return _G.seen_at["NAME" .. NAMES] and _G.seen_at end)
    end)
    return median_of(NAMES, function(i)
        local latest = 0
        for _, seen_at in ipairs(seen) do
            latest = math.max(latest, seen_at["NAME" .. i])
        end
        return (latest - registered_at[i]) / 1e6
    end)
end

local function set_ms(nodes)
    return nodes[#nodes]:run(median_of, WRITES, function(i)
        local began = skynet.hpc()
        datacenter.set("bench", i)
        return ms_since(began)
    end)
end

-- The scheduler's own count, as `process:cpu()` is too coarse for an idle node.
local function cpu_ns(node)
    local total = 0
    for _, task in ipairs(require("skynet.toolkit.system").list(("/proc/%d/task"):format(node.pid))) do
        local text = test.read(("/proc/%d/task/%s/schedstat"):format(node.pid, task))
        total = total + tonumber(text and text:match "%d+" or 0)
    end
    return total
end

-- Without the pages of the executable and its libraries, which the nodes share.
local function private_bytes(node)
    return tonumber(test.read(("/proc/%d/smaps_rollup"):format(node.pid)):match "Pss_Anon:%s*(%d+)") << 10
end

local function mean(nodes, measure)
    local total = 0
    for _, node in ipairs(nodes) do
        total = total + measure(node)
    end
    return total / #nodes
end

local function idle_percent(nodes)
    local began, before = skynet.hpc(), mean(nodes, cpu_ns)
    skynet.sleep(IDLE_SECONDS * 100)
    return (mean(nodes, cpu_ns) - before) / (skynet.hpc() - began) * 100
end

local function measure(size, config)
    local began = skynet.hpc()
    local nodes = { test.mesh(size, { config = config, late = true }) }
    for _, node in ipairs(nodes) do
        node:launch()
    end
    for _, node in ipairs(nodes) do
        node:ready()
    end
    on_all(nodes, await_links, size)
    local row = ("| %d | %.2f s | %.0f ms | %.1f ms | %.1f ms | %.2f%% | %.1f MiB |"):format(size,
        ms_since(began) / 1000, join_ms(nodes), name_ms(nodes), set_ms(nodes), idle_percent(nodes),
        mean(nodes, private_bytes) / 2 ^ 20)
    on_all(nodes, await_links, size)
    for _, node in ipairs(nodes) do
        node:signal "KILL"
    end
    for _, node in ipairs(nodes) do
        node:wait()
    end
    return row
end

for _, store in ipairs { "embedded", "etcd" } do
    test.case("a mesh on the " .. store .. " store", { timeout = 600 }, function()
        local cluster = store == "etcd" and etcd.start(1, { stock_timing = true })
        local lines = {
            "",
            ("| Nodes (%s) | All start | One joins | Name seen everywhere | `set` | Idle CPU per node " ..
                "| Memory per node |"):format(store),
            "|---:|---:|---:|---:|---:|---:|---:|",
        }
        for size in (os.getenv "MESH_SIZES" or "3 10 30 100"):gmatch "%d+" do
            local config = cluster and cluster:config { directory = cluster.url .. size } or nil
            table.insert(lines, measure(tonumber(size), config))
        end
        test.note(table.concat(lines, "\n"))
    end)
end
