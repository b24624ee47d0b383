--- Reaching the inspectors of the other nodes: the members of the mesh, and the cluster nodes that
--- this one has a link to. A node's label is its harbor id as text, or its cluster name.
local Event = require "skynet.toolkit.event"
local cluster = require "skynet.cluster.core"
local directory = require "skynet.directory"
local skynet = require "skynet"

local SPACE = "inspector"

local mesh = {}

---@return string
function mesh.own_label()
    return tostring(skynet.self() >> 24)
end

--- Tells the other members where this node's inspector is.
---@async
function mesh.joined()
    while mesh.own_label() ~= "0" do
        local ok, is_put = pcall(directory.put, SPACE, mesh.own_label(), "", skynet.self(), true)
        if ok and is_put then
            return
        end
        skynet.sleep(100)
    end
end

---@async
---@param label string
---@param patience number centiseconds
local function call_inspector(label, patience, ...)
    local member = directory.get(SPACE, label)
    local handle = label == mesh.own_label() and skynet.self() or member and member.owner
    if handle then
        return skynet.calltimeout(patience, handle, "lua", ...)
    elseif not cluster.nodes()[label] then
        error(("there is no node %s"):format(label), 0)
    end
    return cluster.calltimeout(patience, label, ".inspector", ...)
end

--- What `command` gives on the node with this label.
---@async
---@param label string
---@param seconds number
---@param command string
function mesh.at(label, seconds, command, ...)
    local ok, result = call_inspector(label, seconds * 100, command, ...)
    if not ok then
        error(result, 0)
    end
    return result
end

---@return string[] labels this node's first
local function labels()
    local members, others = {}, {}
    for label in pairs(directory.list(SPACE)) do
        members[#members + 1] = label ~= mesh.own_label() and label or nil
    end
    for name, node in pairs((cluster.nodes())) do
        others[#others + 1] = node.state == "up" and name or nil
    end
    table.sort(members, function(a, b)
        return tonumber(a) < tonumber(b)
    end)
    table.sort(others)
    table.insert(members, 1, mesh.own_label())
    return table.move(others, 1, #others, #members + 1, members)
end

---@class skynet.operate.Answer
---@field node string
---@field result any
---@field error string?

---@async
---@param all string[]
---@param ask async fun(label: string): any
---@return skynet.operate.Answer[]
local function ask_all(all, ask)
    local jobs, answers = {}, {}
    for i, label in ipairs(all) do
        jobs[i] = Event.fork(ask, label)
    end
    for i, job in ipairs(jobs) do
        local ok, result = job:wait()
        answers[i] = { node = all[i], [ok and "result" or "error"] = result }
    end
    return answers
end

--- One process may be a member and have cluster names too, or be this one under a name.
---@async
---@param all string[]
---@return string[]
local function without_aliases(all)
    if not next((cluster.nodes())) then
        return all
    end
    ---@async
    local lives = ask_all(all, function(label)
        return mesh.at(label, 1, "life")
    end)
    local seen, distinct = {}, {}
    for _, answer in ipairs(lives) do
        if not seen[answer.result] then
            seen[answer.result or answer] = true
            distinct[#distinct + 1] = answer.node
        end
    end
    return distinct
end

--- What `command` gives on every node, or why it does not.
---@async
---@param seconds number
---@param command string
---@return skynet.operate.Answer[]
function mesh.everywhere(seconds, command, ...)
    local arguments = table.pack(...)
    ---@async
    return ask_all(without_aliases(labels()), function(label)
        return mesh.at(label, seconds, command, table.unpack(arguments, 1, arguments.n))
    end)
end

---@return integer
function mesh.life()
    return require("skynet.operate.core").process().life
end

return mesh
