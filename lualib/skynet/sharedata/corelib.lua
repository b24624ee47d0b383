--- skynet's parts for programs that run a sharedata service of their own. An object here is an
--- integer, good on this node from `host.new` until `host.delete`. Nothing here yields.
local core = require "skynet.sharedata.core"

local corelib = { host = {}, next = next }

--- Counts for the owning service's own use: a box keeps its data whatever they are.
local counts = {}
local views = setmetatable({}, { __mode = "k" })

---@param object integer
---@return skynet.sharedata.View
local function open(object)
    return core.fetch("transit", { tostring(object) })[1]
        or error(("there is no shared object %s"):format(object), 3)
end

---@param value table
---@return integer object
function corelib.host.new(value)
    local view <close> = core.prepare(value)
    local object = core.serial(view)
    core.change("transit", "create", { tostring(object) }, { view })
    return object
end

---@param object integer
function corelib.host.delete(object)
    core.change("transit", "delete", { tostring(object) })
    counts[object] = nil
end

---@param object integer
---@return integer
function corelib.host.getref(object)
    return counts[object] or 0
end

for name, step in pairs { incref = 1, decref = -1 } do
    corelib.host[name] = function(object)
        counts[object] = corelib.host.getref(object) + step
        return counts[object]
    end
end

---@param object integer
---@return table box
function corelib.box(object)
    local view = open(object)
    local box = core.root(view)
    views[box] = view
    return box
end

--- Moves the box, and the tables read from it, to another object.
---@param box table
---@param object integer
function corelib.update(box, object)
    local old, new = views[box], open(object)
    core.move(old, new)
    core.close(old)
    views[box] = new
end

--- A plain copy of the object, or of what the keys lead to in it.
---@param object integer
---@param ... any keys
---@return any
function corelib.copy(object, ...)
    return core.copy(core.root(open(object)), ...)
end

--- `update` takes effect at once, which leaves these nothing to do.
function corelib.flush() end
corelib.host.markdirty = corelib.flush

return corelib
