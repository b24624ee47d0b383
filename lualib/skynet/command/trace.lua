--- Follow a service's next request through every service and node that it calls.
---
--- Usage: skyharbor trace SERVICE [COMMAND] [--timeout SECONDS]
---
--- COMMAND is the request's first value. It waits 30 seconds for one unless --timeout is given.
--- Each row has the time that the caller waited, and the time that the handler took.
local Client = require "skynet.operate.client"
local arguments = require "skynet.toolkit.arguments"
local skynet = require "skynet"
local system = require "skynet.toolkit.system"
local tables = require "skynet.operate.tables"

local ENDINGS = { response = "ok", ["end"] = "ok", error = "failed" }

--- Each node's steps are in order and on its own clock, so a time is only ever a difference
--- between two steps of one service.
---@param client skynet.operate.Client
---@param prefix string
---@return table<string, table> spans by tag
local function fetch_spans(client, prefix)
    local spans = setmetatable({}, {
        __index = function(all, tag)
            all[tag] = { calls = {} }
            return all[tag]
        end,
    })
    for _, answer in ipairs(client:ask(2, "everywhere", 2, "trace_steps", prefix)) do
        local began, open_call = {}, {}
        for _, step in ipairs(answer.result or {}) do
            local span, parent = spans[step.tag], step.tag:match "^(.*)%."
            if step.event == "request" then
                span.node, span.handle, span.name, span.command =
                    answer.node, step.handle, step.name, step.detail
                began[step.tag] = step.ns
            elseif step.event == "call" and began[parent] then
                span.target, span.place, span.start =
                    step.detail, step.place, (step.ns - began[parent]) / 1e9
                open_call[parent] = span
                table.insert(spans[parent].calls, span)
            elseif step.event == "resume" and open_call[step.tag] then
                local call = open_call[step.tag]
                call.waited, open_call[step.tag] =
                    (step.ns - began[step.tag]) / 1e9 - call.start, nil
            elseif ENDINGS[step.event] and began[step.tag] and not span.outcome then
                span.outcome, span.handled = ENDINGS[step.event], (step.ns - began[step.tag]) / 1e9
            end
        end
    end
    return setmetatable(spans, nil)
end

--- The first to have ended, or else any.
---@param spans table<string, table>
---@return table?
local function root_of(spans)
    local any
    for tag, span in pairs(spans) do
        if not tag:find "%." and span.name then
            any = (span.outcome or not any) and span or any
        end
    end
    return any
end

local function add_rows(rows, span, depth)
    local who = span.name and ("%s %s"):format(span.name, skynet.address(span.handle))
        or span.target
    rows[#rows + 1] = setmetatable({
        request = ("%s%s %s"):format(("  "):rep(depth), who, span.command or ""),
        outcome = span.outcome or span.name and "unfinished" or nil,
    }, { __index = span })
    for _, call in ipairs(span.calls) do
        add_rows(rows, call, depth + 1)
    end
    return rows
end

---@async
---@param words string[]
return function(words)
    local client = Client.new(words, 1, 2, { timeout = "seconds" })
    local target, command, seconds =
        client.options[1], client.options[2], client.options.timeout or 30
    local prefix, deadline, armed = system.random_hex():sub(1, 12), system.clock() + seconds, 0
    for _, count in client:results(5, "arm_trace", target, command, prefix, seconds) do
        armed = armed + count
    end
    if armed == 0 then
        Client.no_such(target)
    end
    repeat
        skynet.sleep(10)
        local first = root_of(fetch_spans(client, prefix))
    until first and first.outcome or system.clock() > deadline
    client:ask_all(5, "disarm_trace", prefix)
    -- Once more, for the steps that were on their way when the root's node was asked.
    local root = root_of(fetch_spans(client, prefix))
        or arguments.fail("no such request came within %g s", seconds)
    return client:print(root, function()
        return tables.render(add_rows({}, root, 0), {
            "REQUEST:request",
            "NODE:node",
            "AFTER:start:time",
            "WAITED:waited:time",
            "HANDLED:handled:time",
            "OUTCOME:outcome",
            "CALLED AT:place",
        })
    end)
end
