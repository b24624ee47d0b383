--- Global names and the members of the mesh.
local core = require "skynet.harbor.core"
local directory = require "skynet.directory"
local skynet = require "skynet"

local REACHABLE, STATUS = ".reachable", ".status"

local harbor = {
    globalname = core.globalname,
    queryname = core.queryname,
    nodes = core.nodes,
}

---@param id integer
---@return string
local function key_of(id)
    local whole = math.tointeger(id)
    if not whole or whole < 0 or whole > 255 then
        error(("a harbor id is an integer from 0 to 255, not %s"):format(id), 3)
    end
    return tostring(whole)
end

---@return string
local function own_key()
    return tostring(skynet.self() >> 24)
end

--- Returns once node `id` is in the mesh.
---@async
---@param id integer
function harbor.connect(id)
    local key = key_of(id)
    if directory.get(REACHABLE, key) then
        return
    elseif own_key() == "0" or key == "0" then
        error(("cannot connect to node %s: a node with harbor = 0 is in no mesh"):format(key), 2)
    end
    local warning = skynet.timeout(500, function()
        skynet.error(("has waited 5 s for node %s to join the mesh"):format(key))
    end)
    directory.await(REACHABLE, key, true)
    skynet.cancel(warning)
end

--- Returns once node `id` is down, and at once for one that is not in the mesh, or for this one.
---@async
---@param id integer
function harbor.link(id)
    local key = key_of(id)
    if key ~= own_key() then
        directory.await(REACHABLE, key, false)
    end
end

--- Returns once the directory is out of reach: the master, or all of etcd.
---@async
function harbor.linkmaster()
    directory.await(STATUS, "directory", false)
end

--- Calls `fn` for each node that is up, this one included, and then whenever one comes or goes.
---@param fn fun(id: integer, up: boolean, cause: string?)
---@return fun() cancel
function harbor.watch(fn)
    if type(fn) ~= "function" then
        error(("harbor.watch needs a function, not a %s"):format(type(fn)), 2)
    end
    return directory.watch(REACHABLE, function(entry, gone)
        fn(tonumber(entry.key) --[[@as integer]], not gone, gone and entry.value or nil)
    end)
end

--- Keeps one instance of `service` under the global `name`, on one of the nodes that call this.
---@async
---@param name string
---@param service string
---@param ... string|number|boolean
---@return integer handle
function harbor.singleton(name, service, ...)
    return require("skynet.singleton").offer(name, service, ...)
end

--- The fencing number of the singleton that calls it.
---@async
---@return integer
function harbor.fence()
    return require("skynet.singleton").fence()
end

return harbor
