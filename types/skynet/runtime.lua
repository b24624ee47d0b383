---@meta skynet.runtime
--- What the runtime's own Lua modules and services need of C. It is not for programs.
local runtime = { PTYPE_WATCH = 254 }

--- skynet_command() of the C API.
---@param name string
---@param parameter? string
---@return string?
function runtime.command(name, parameter) end

---@param line string the module and its arguments
---@param listed? boolean
---@return integer? handle
---@return string? cause
function runtime.launch(line, listed) end

--- Gives a local name.
---@param name string
---@param handle integer
---@return string? refusal
function runtime.name(name, handle) end

---@param map table<integer, integer>
function runtime.forward(map) end

---@param filter function returns the message to go on with, or false when it has dealt with it
function runtime.filter(filter) end

--- Queues a copy of a message for this service.
---@param type integer
---@param payload skynet.Payload
---@param size integer
---@param session integer
---@param source integer
function runtime.enqueue(type, payload, size, session, source) end

--- skynet.redirect for a type that need not be a registered protocol's.
---@param address skynet.Address
---@param source integer 0 for this service
---@param type integer
---@param session integer
---@param payload skynet.Payload
---@param size? integer
---@return integer? session
function runtime.redirect(address, source, type, session, payload, size) end

--- Without "lua", unless a program has asked for its class.
---@return table<skynet.ProtocolName, skynet.Protocol>
function runtime.protocols() end

--- Sends a call without blocking. `callback` gets true and the payload, or false and the error.
---@param callback async fun(ok: boolean, payload: any, size: integer?)
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param ... any
---@return integer? id for skynet.cancel
---@return string? refusal
function runtime.call_async(callback, address, protocol, ...) end

---@return integer
function runtime.wait_count() end

---@return table<integer, thread|function> by_session
---@return thread? starting
function runtime.waits() end

function runtime.free_idle_coroutines() end

---@param only? integer a handle
---@return table<integer, { line: string, listed: boolean, memory: integer }>
function runtime.services(only) end

--- Whether it is a handle of this node that no service has.
---@param handle integer
---@return boolean
function runtime.is_gone(handle) end

---@return integer
function runtime.handle_counter() end

function runtime.set_ready() end

--- Ends the node with one line on stderr.
---@param cause string
function runtime.fail(cause) end

--- Blocks until an orderly stop begins, which then waits for finish_stop.
---@async
---@return number seconds that it waits at most
function runtime.await_stop() end

function runtime.finish_stop() end

return runtime
