--- What this node's services wait for. Each service has an id that none of another node or mesh
--- has, so that the command can join all nodes' waits and find the cycles.
local cluster = require "skynet.cluster.core"
local core = require "skynet.operate.core"
local diagnosis = require "skynet.operate.diagnosis"
local figures = require "skynet.operate.figures"
local harbor = require "skynet.harbor.core"
local mesh = require "skynet.operate.mesh"
local skynet = require "skynet"

local waits = {}

local MOST_STUCK, STUCK_SECONDS = 16, 0.1

---@return fun(handle: integer): string id
local function identifier()
    local lives, own = {}, core.process().life
    for _, member in ipairs(harbor.nodes()) do
        lives[member.id] = member.incarnation
    end
    return function(handle)
        return ("%x:%x"):format(lives[handle >> 24] or own, handle)
    end
end

--- For another cluster node.
---@param addresses string[] each ":hex" or a local name
---@return table<string, string> ids
function waits.identify(addresses)
    local ids, id_of = {}, identifier()
    for _, address in ipairs(addresses) do
        local handle = tonumber(address:match "^:(%x+)$" or "", 16) or skynet.localname(address)
        ids[address] = handle and id_of(handle)
    end
    return ids
end

--- Gives ids to the targets of rows that all wait for one cluster node.
---@async
---@param node string
---@param rows table[]
local function identify_abroad(node, rows)
    local addresses, queried = {}, {}
    for i, row in ipairs(rows) do
        local address = row.target:match "^%S+"
        if address:find "^@" and not queried[address] then
            local ok, handle = pcall(cluster.query, node, address:sub(2))
            queried[address] = ok and handle and skynet.address(handle) or "."
        end
        addresses[i] = queried[address] or address
    end
    local ids = mesh.at(node, 1, "identify", addresses)
    for i, row in ipairs(rows) do
        row.target_id = ids[addresses[i]]
    end
end

--- Alike waits are one row, with their number and the age of the oldest.
---@async
---@param least_seconds number
---@param id_of fun(handle: integer): string
---@return table[]
local function blocked_rows(least_seconds, id_of)
    local survey = core.survey("waits", figures.find(), tostring(least_seconds))
    local rows, by_key, abroad, cluster_nodes = {}, {}, {}, cluster.nodes()
    for _, answer in ipairs((figures.gather(survey, 20))) do
        local handle, name, target, target_handle, seconds, place = table.unpack(answer)
        local key = string.pack("I4zz", handle, target, place)
        local row = by_key[key]
        if not row then
            row = { id = id_of(handle), handle = handle, name = name, place = place, count = 0 }
            row.target, row.seconds = target ~= "" and target or nil, 0
            by_key[key], rows[#rows + 1] = row, row
            local node = target:match "^[@.:]%S+ on node (%S+)$"
            if cluster_nodes[node] then
                abroad[node] = abroad[node] or {}
                table.insert(abroad[node], row)
            elseif target_handle ~= 0 then
                row.target_id = id_of(target_handle)
            end
        end
        row.count, row.seconds = row.count + 1, math.max(row.seconds, seconds)
    end
    for node, its_rows in pairs(abroad) do
        if cluster_nodes[node].state == "up" then
            pcall(identify_abroad, node, its_rows)
        end
    end
    return rows
end

---@async
---@param handle integer
---@return string
local function line_of_stuck(handle)
    local commonest, most = "in a blocking call", 0
    for stack, count in pairs(diagnosis.sample({ handle }, 0.1)) do
        if count > most then
            commonest, most = stack:match "%(([^(]*)%)$" or stack, count
        end
    end
    return commonest
end

---@async
---@param least_seconds number
---@return table[]
function waits.waits(least_seconds)
    local id_of, held = identifier(), figures.largest(nil, "busy", MOST_STUCK)
    local rows = blocked_rows(least_seconds, id_of)
    for _, service in ipairs(held) do
        local handle = service.handle
        if service.busy >= math.max(least_seconds, STUCK_SECONDS) and handle ~= skynet.self() then
            rows[#rows + 1] = {
                id = id_of(handle),
                handle = handle,
                name = service.name,
                place = line_of_stuck(handle),
                count = 1,
                seconds = service.busy,
                stuck = true,
            }
        end
    end
    return rows
end

return waits
