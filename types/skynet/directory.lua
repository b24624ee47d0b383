---@meta skynet.directory
--- The directory's entries, on which global names, groups and published sharedata are built. It is
--- for the runtime's own modules; harbor/harbor.h describes the model. Reads never yield. Writes
--- return once every member has the change, and raise when the directory is out of reach.
local directory = {}

---@class skynet.directory.Entry
---@field key string
---@field value string
---@field owner integer the service with which it goes, or 0
---@field revision integer rises with each write to the key

---@param space string
---@param key string
---@return skynet.directory.Entry?
function directory.get(space, key) end

---@param space string
---@return table<string, skynet.directory.Entry>
function directory.list(space) end

--- Writes the entry, whatever is there.
---@async
---@param space string
---@param key string
---@param value string
---@param owner? integer
---@param reclaim? boolean claim it again when the owner's node rejoins after being declared down
---@return boolean done false when the owner's node is no member
---@return skynet.directory.Entry? entry what has the key now
function directory.put(space, key, value, owner, reclaim) end

--- Writes the entry if the key is free. Global names are claims in the space "name".
---@async
---@param space string
---@param key string
---@param value string
---@param owner? integer
---@param reclaim? boolean
---@return boolean done true also when `owner` had it already
---@return skynet.directory.Entry? entry the winner's
function directory.claim(space, key, value, owner, reclaim) end

--- Writes the entry if the one there has `revision`, where 0 means none.
---@async
---@param space string
---@param key string
---@param value string
---@param owner integer?
---@param revision integer
---@return boolean done
---@return skynet.directory.Entry? entry
function directory.replace(space, key, value, owner, revision) end

---@async
---@param space string
---@param key string
---@param owner? integer remove it only if it is this service's
---@return boolean done false when there was nothing to remove
function directory.remove(space, key, owner) end

--- Calls `fn` for the entries that are there and then for each change, in order, each time in a
--- new coroutine.
---@param space string
---@param fn fun(entry: skynet.directory.Entry, gone: boolean)
---@return fun() cancel
function directory.watch(space, fn) end

--- Returns once the entry is there, or once it is not.
---@async
---@param space string
---@param key string
---@param present boolean
function directory.await(space, key, present) end

return directory
