--- Reaching the inspectors of the other nodes: the members of the mesh, and the cluster nodes that
--- this one has a link to. A node's label is its harbor id as text, or its cluster name.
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
        if
            select(2, pcall(directory.put, SPACE, mesh.own_label(), "", skynet.self(), true))
            == true
        then
            return
        end
        skynet.sleep(100)
    end
end

--- What `command` gives on the node with this label.
---@async
---@param label string
---@param seconds number
---@param command string
function mesh.at(label, seconds, command, ...)
    if label == mesh.own_label() then
        return skynet.calltimeout(seconds * 100, skynet.self(), "lua", command, ...)
    end
    local member = directory.get(SPACE, label)
    if member then
        return skynet.calltimeout(seconds * 100, member.owner, "lua", command, ...)
    elseif not cluster.nodes()[label] then
        error(("there is no node %s"):format(label), 0)
    end
    return cluster.calltimeout(seconds * 100, label, ".inspector", command, ...)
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
    local answers, left = {}, #all
    for i, label in ipairs(all) do
        ---@async
        skynet.fork(function()
            local ok, result = pcall(ask, label)
            answers[i] = { node = label, [ok and "result" or "error"] = result }
            left = left - 1
            if left == 0 then
                skynet.wakeup(answers)
            end
        end)
    end
    skynet.wait(answers)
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
        local ok, result =
            pcall(mesh.at, label, seconds, command, table.unpack(arguments, 1, arguments.n))
        if not ok then
            error((tostring(result):gsub("^call failed: .-inspector.-: ", "", 1)), 0)
        end
        return result
    end)
end

---@return integer
function mesh.life()
    return require("skynet.operate.core").process().life
end

return mesh
