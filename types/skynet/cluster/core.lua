---@meta skynet.cluster.core
--- The C half of `skynet.cluster`.
local core = {}

--- A handle on the other node, "@registered", ".local", or a global name of its mesh.
---@alias skynet.cluster.Address integer|string

---@alias skynet.cluster.State "up"|"down"|"connecting"|"idle"|"unlisted"

---@class skynet.cluster.Link
---@field address? string what is dialled, or where the connection came from
---@field name? string what the other node opened itself as
---@field state skynet.cluster.State
---@field connected boolean false while a link that is up replaces its connection
---@field round_trip_ms number
---@field backlog_bytes integer queued or not yet acknowledged
---@field bytes_sent integer
---@field bytes_received integer
---@field messages_sent integer
---@field messages_received integer
---@field resets integer connections replaced with nothing lost
---@field undelivered integer sends that were dropped or never acknowledged

---@class skynet.cluster.Node
---@field state skynet.cluster.State
---@field waiting_bytes integer of messages that wait for an address or a connection
---@field links skynet.cluster.Link[] one for each address

--- Calls a service on another node, and returns its reply.
---@async
---@param node string
---@param address skynet.cluster.Address
---@return any ...
function core.call(node, address, ...) end

--- As `call`, but raises when no reply has come in time.
---@async
---@param centiseconds number
---@param node string
---@param address skynet.cluster.Address
---@return any ...
function core.calltimeout(centiseconds, node, address, ...) end

---@param node string
---@param address skynet.cluster.Address
function core.send(node, address, ...) end

--- The handle that a node has registered under `name`. Raises if there is none.
---@async
---@param node string
---@param name string without the "@"
---@return integer handle
function core.query(node, name) end

---@param node string
---@param address skynet.cluster.Address
---@return integer handle
function core.proxy(node, address) end

--- Accepts other nodes at a listed node's address, or on a port of every interface.
---@param node_or_port string|integer
---@param maxclient? integer how many nodes may have dialled in at a time
---@return string host
---@return integer port
function core.open(node_or_port, maxclient) end

--- As `open`, at one host.
---@param host string
---@param port integer
---@param maxclient? integer
---@return string host
---@return integer port
function core.listen(host, port, maxclient) end

--- Sets the addresses of the nodes named, from a table or else from the `cluster` file.
---@param nodes? table<string, string|string[]|boolean>
function core.reload(nodes) end

--- Lets other nodes reach a service as "@name".
---@param name string
---@param handle? integer this service by default
function core.register(name, handle) end

---@param name string
function core.unregister(name) end

---@param name string
---@return integer? handle that this node has registered under the name
function core.registered(name) end

---@return table<string, skynet.cluster.Node> nodes by name
---@return skynet.cluster.Link[] others live links that no name was given for
function core.nodes() end

---@param listener skynet.cluster.Watcher
function core.set_listener(listener) end

---@return string name the host's name and the process id
function core.nodename() end

return core
