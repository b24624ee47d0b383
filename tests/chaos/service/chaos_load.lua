-- One node's share of the load. What can be judged here fails the test at once. The rest goes to
-- the history, which outlasts the process.
local datacenter = require "skynet.datacenter"
local directory = require "skynet.directory"
local group = require "skynet.group"
local harbor = require "skynet.harbor"
local history = require "tests.chaos.lib.history"
local skynet = require "skynet"
local test = require "skynet.test"
require "skynet.manager"

local node_count, pause = tonumber((...)), tonumber((select(2, ...)))
local BURST = 10

local me = skynet.self() >> 24
local in_flight = {}
local totals = { calls = 0, failed = 0 }

-- Repeats `step`, and keeps track of how long each has been going.
local function repeat_step(what, step)
    skynet.fork(function()
        while true do
            in_flight[what] = skynet.hpc()
            pcall(step)
            in_flight[what] = nil
            skynet.sleep(pause)
        end
    end)
end

-- ---- Messages: in order, never twice, and never lost on a link that stayed up

local senders = {}

local function receive(source, number, acknowledged)
    local sender = senders[source >> 24]
    if not sender or sender.handle ~= source then
        sender = { handle = source, last = 0, run = 0 }
        senders[source >> 24] = sender
    end
    test.ok(number > sender.last, ("message %d follows %d, from %s"):format(
        number, sender.last, skynet.address(source)))
    sender.run = number == sender.last + 1 and sender.run + 1 or 1
    sender.last = number
    if acknowledged then
        skynet.retpack(number, sender.run, skynet.self())
    end
end

-- Counts the times that a peer was reported down or without its name, when sends may be dropped.
local upsets = {}

local function watch_for_upsets()
    local function count(peer, is_upset)
        if peer and is_upset then
            upsets[peer] = (upsets[peer] or 0) + 1
        end
    end
    harbor.watch(function(peer, is_up) count(peer, not is_up) end)
    directory.watch("name", function(entry, is_gone)
        count(tonumber(entry.key:match "^LOAD(%d+)$"), is_gone)
    end)
end

local function call_peer(peer)
    local name, number, last_answerer, last_upsets = "LOAD" .. peer, 0, nil, nil
    repeat_step("a call to node " .. peer, function()
        local before, upsets_before = last_answerer, last_upsets
        last_answerer, last_upsets = nil, upsets[peer]
        for _ = 1, BURST do
            number = number + 1
            skynet.send(name, "lua", "receive", number, false, ("x"):rep(math.random(2000)))
        end
        number = number + 1
        local ok, echoed, run, answerer = pcall(skynet.call, name, "lua", "receive", number, true)
        totals.calls, totals.failed = totals.calls + 1, totals.failed + (ok and 0 or 1)
        if ok then
            test.eq(echoed, number, "the reply is this call's")
            if run <= BURST and answerer == before then
                test.eventually(function() return upsets[peer] ~= upsets_before end,
                    ("a send that was lost on the way to node %d has a cause"):format(peer), 3)
            end
            last_answerer = answerer
        end
    end)
end

-- ---- The directory

local function count_up()
    local began = skynet.hpc()
    local count = datacenter.get("chaos", "count")
    history.record("read", count or 0, began)
    if datacenter.cas(count, (count or 0) + 1, "chaos", "count") then
        history.record("wrote", (count or 0) + 1, skynet.hpc())
    end
end

-- Every node keeps trying for one name, and whoever has it gives it up now and then.
local function contend()
    local contender = skynet.newservice "chaos_contender"
    skynet.sleep(math.random(20, 200))
    skynet.kill(contender)
end

local commands = {}

commands.receive = receive

-- Returns what has been in flight since before `time`.
function commands.stuck(_, time)
    local stuck = {}
    for what, began in pairs(in_flight) do
        stuck[#stuck + 1] = began < time and what or nil
    end
    skynet.retpack(stuck, totals)
end

skynet.start(function()
    skynet.dispatch("lua", function(_, source, command, ...)
        commands[command](source, ...)
    end)
    watch_for_upsets()
    skynet.register ".load"
    skynet.register("LOAD" .. me)
    skynet.fork(function()
        repeat until pcall(group.join, "loads")
    end)
    skynet.fork(harbor.singleton, "CHIEF", "chaos_chief")
    for peer = 1, node_count do
        if peer ~= me then
            call_peer(peer)
        end
    end
    repeat_step("a write", count_up)
    repeat_step("a contender", contend)
    repeat_step("a call to the singleton", function()
        skynet.call("CHIEF", "lua")
    end)
end)
