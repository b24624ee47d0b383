--- Read-only tables that all services of a node share, and that follow updates.
local skynet = require "skynet"
local core = require "skynet.sharedata.core"
local follow = require "skynet.sharedata.follow"

local sharedata = {
    query = follow.query,
    freeze = core.freeze,
    copy = core.copy,
    memory = core.memory,
}

--- Most services only read, and so need not load this.
local function source()
    return require "skynet.sharedata.source"
end

--- Lets this service take the changes that are in its mailbox.
---@async
local function catch_up()
    if follow.is_behind() then
        skynet.yield()
    end
end

---@async
local function store(action, name, ...)
    do
        local view <close> = source().prepare({}, name, ...)
        core.change("sharedata", action, { name }, { view })
    end
    catch_up()
end

--- Shares a value under a name that is free.
---@async
---@param name string
---@param value? table|string a table, Lua source, or "@" and the path of a file
---@param ... any arguments for the source
function sharedata.new(name, value, ...)
    store("create", source().name(name), value, ...)
end

--- Replaces or creates it. After an error, the old version is still there.
---@async
---@param name string
---@param value? table|string
---@param ... any
function sharedata.update(name, value, ...)
    store("replace", source().name(name), value, ...)
end

--- Frees the name. Tables that services hold keep their last contents.
---@async
---@param name string
function sharedata.delete(name)
    core.change("sharedata", "delete", { source().name(name) })
    catch_up()
end

--- Collects this service's garbage. Updates need no help to arrive.
function sharedata.flush()
    collectgarbage()
end

--- A plain copy of the data, or of what the keys lead to in it.
---@param name string
---@param ... any keys
---@return any
function sharedata.deepcopy(name, ...)
    return core.copy(follow.query(name), ...)
end

--- As `update`, on every node of the mesh, and on those that join later.
---@async
---@param name string
---@param value? table|string
---@param ... any
---@return integer version from 1; every member serves it or a later one
function sharedata.publish(name, value, ...)
    name = source().name(name)
    local service = skynet.uniqueservice "sharedatad"
    local view <close> = source().prepare({ leaves_node = true }, name, value, ...)
    local ticket = tostring(core.serial(view))
    core.change("transit", "create", { ticket }, { view })
    return skynet.call(service, "lua", "publish", name, ticket)
end

--- For the bootstrap service of a mesh node. Returns when the node serves all that is published,
--- and takes part in multicast.
---@async
function sharedata.await_published()
    assert(require("skynet.runtime").launch "multicast_relay")
    skynet.uniqueservice "sharedatad"
end

return sharedata
