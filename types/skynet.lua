---@meta skynet
--- The core API. Times are centiseconds unless a name says otherwise, and may have a fraction.
--- Functions marked async block the coroutine, so the service's others may run meanwhile.

--- A handle, ":hex", a local ".name" or a global name.
---@alias skynet.Address integer|string
--- A protocol's name or id.
---@alias skynet.ProtocolName string|integer
--- A string, or a pointer that is followed by its size.
---@alias skynet.Payload string|lightuserdata

---@class skynet.Protocol
---@field name string
---@field id integer from 0 to 255
---@field pack? fun(...): skynet.Payload, integer?
---@field unpack? fun(payload: lightuserdata, size: integer): ...
---@field dispatch? async fun(session: integer, source: integer, ...)
---@field trace? boolean

---@class skynet
---@field cache skynet.codecache
---@field _proto table<skynet.ProtocolName, skynet.Protocol>
---@field [string] any programs add their own
local skynet = {
    PTYPE_LUA = 10, PTYPE_TEXT = 0, PTYPE_CLIENT = 3, PTYPE_SOCKET = 6, PTYPE_SYSTEM = 4,
    PTYPE_RESPONSE = 1, PTYPE_ERROR = 7, PTYPE_DEBUG = 9, PTYPE_TRACE = 12, PTYPE_SNAX = 11,
    PTYPE_MULTICAST = 2, PTYPE_HARBOR = 5, PTYPE_QUEUE = 8,
    pcall = pcall,
}

--- Has `start` run once the main chunk has returned. newservice returns when it has.
---@param start async fun()
function skynet.start(start) end

--- Has `init` run before the start function, or when the module being required has loaded.
---@param init async fun()
function skynet.init(init) end

--- Runs the inits and `start` in this coroutine, as skynet.start does in a new one.
---@async
---@param start async fun()
function skynet.init_service(start) end

--- Ends this service. It never returns and cannot be caught.
function skynet.exit() end

--- Starts a Lua service, whose chunk gets the arguments as words. Raises if it fails to start.
---@async
---@param name string
---@param ... string|number|boolean
---@return integer handle nil if it exited while starting
function skynet.newservice(name, ...) end

--- The node's one instance, started if need be. With `true` first, the mesh's one.
---@async
---@param name string|true
---@param ... any
---@return integer handle
function skynet.uniqueservice(name, ...) end

--- Waits for the instance that uniqueservice starts.
---@async
---@param name string|true
---@param ... any
---@return integer handle
function skynet.queryservice(name, ...) end

--- Calls `callback` once, when the service ends or its node is lost.
---@param address skynet.Address
---@param callback async fun(address: skynet.Address, cause: string)
---@return integer id for skynet.cancel
function skynet.watch(address, callback) end

--- Starts a service, and starts it again whenever it ends.
---@async
---@param what string|skynet.SuperviseOptions
---@param ... string|number
---@return integer handle of the first instance
---@return skynet.Supervisor
function skynet.supervise(what, ...) end

--- Has `hook` run on SIGTERM or SIGINT.
---@param hook async fun()
function skynet.onshutdown(hook) end

---@return integer handle
function skynet.self() end

---@param name string with its dot
---@return integer? handle
function skynet.localname(name) end

--- A handle as ":0100000a".
---@param address any
---@return string
function skynet.address(address) end

---@param handle integer
---@return integer node
---@return boolean remote
function skynet.harbor(handle) end

--- Sends without waiting. Raises when the message is too large or the mailbox is full.
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param ... any
---@return integer? zero nil when there is no such service
function skynet.send(address, protocol, ...) end

--- Sends and waits for the reply. Raises with the cause when there will be none.
---@async
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param ... any
---@return any ...
function skynet.call(address, protocol, ...) end

--- As call, but raises after `timeout`. A later reply is dropped.
---@async
---@param timeout number
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param ... any
---@return any ...
function skynet.calltimeout(timeout, address, protocol, ...) end

--- As send, with a payload that is packed already. A pointer is taken over.
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param payload? skynet.Payload
---@param size? integer
---@return integer?
function skynet.rawsend(address, protocol, payload, size) end

--- As call, with raw payloads. The reply is good until this coroutine next blocks.
---@async
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param payload? skynet.Payload
---@param size? integer
---@return lightuserdata
---@return integer
function skynet.rawcall(address, protocol, payload, size) end

--- Sends in another's name. A call that is passed on is the receiver's to answer.
---@param address skynet.Address
---@param source integer
---@param protocol skynet.ProtocolName
---@param session integer
---@param payload? skynet.Payload
---@param size? integer
---@return integer?
function skynet.redirect(address, source, protocol, session, payload, size) end

--- Collects calls to be sent together by `select`.
---@param request? table { address, protocol, ... }
---@return skynet.Requests
function skynet.request(request) end

--- A session number that no call of this service uses.
---@return integer
function skynet.genid() end

--- Answers this coroutine's request. Raises if it has none, or has answered.
---@param payload? skynet.Payload
---@param size? integer
---@return boolean sent false for a send
function skynet.ret(payload, size) end

--- ret(pack(...)).
---@param ... any
---@return boolean sent
function skynet.retpack(...) end

--- Takes over the duty to reply: `f(true, ...)` answers, `f(false, cause)` fails the call, and
--- `f "TEST"` tells whether the caller still waits.
---@param pack? fun(...): skynet.Payload, integer?
---@return fun(ok: boolean|"TEST", ...): boolean
function skynet.response(pack) end

--- Declares that this coroutine's request needs no reply from it.
function skynet.ignoreret() end

---@return integer? session
---@return integer? source
function skynet.context() end

--- Fails the calls that wait for a service, and drops the responses that it waits for.
---@param address skynet.Address
function skynet.term(address) end

---@param protocol skynet.Protocol
function skynet.register_protocol(protocol) end

--- Sets the function that handles a protocol's requests, each in a coroutine of its own.
---@param protocol skynet.ProtocolName
---@param dispatch? async fun(session: integer, source: integer, ...)
---@return function? previous
function skynet.dispatch(protocol, dispatch) end

---@param handler fun(session: integer, source: integer, payload: lightuserdata, size: integer, ...)
---@return function previous
function skynet.dispatch_unknown_request(handler) end

---@param handler fun(session: integer, source: integer, payload: lightuserdata, size: integer)
---@return function previous
function skynet.dispatch_unknown_response(handler) end

--- Queues a copy of a message for this service. From a skynet.core.callback, it has the message
--- handled as soon as that returns.
---@param type integer
---@param payload skynet.Payload
---@param size integer
---@param session integer
---@param source integer
function skynet.dispatch_message(type, payload, size, session, source) end

--- Packs values into memory that must be sent or trashed.
---@param ... any
---@return lightuserdata
---@return integer size
function skynet.pack(...) end

---@param ... any
---@return string
function skynet.packstring(...) end

---@param payload? skynet.Payload
---@param size? integer
---@return any ...
function skynet.unpack(payload, size) end

--- A copy of the bytes.
---@param payload? skynet.Payload
---@param size? integer
---@return string
function skynet.tostring(payload, size) end

--- Frees a payload.
---@param payload skynet.Payload
---@param size? integer
function skynet.trash(payload, size) end

--- Runs `f(...)` in a new coroutine, once this one blocks.
---@param f async fun(...)
---@param ... any
---@return thread
function skynet.fork(f, ...) end

--- Runs `f` in a new coroutine after `delay`.
---@param delay number
---@param f async fun()
---@return integer id for skynet.cancel
function skynet.timeout(delay, f) end

--- Cancels a timer or a watch.
---@param id integer?
---@return boolean cancelled false when it is over already
function skynet.cancel(id) end

---@async
---@param delay number
---@param token? any what wakeup knows it by; this coroutine by default
---@return "BREAK"? woken
function skynet.sleep(delay, token) end

--- Lets the messages that are queued now be handled.
---@async
function skynet.yield() end

--- Blocks until wakeup(token).
---@async
---@param token? any this coroutine by default
function skynet.wait(token) end

--- Has the sleeper or waiter run once this coroutine blocks.
---@param token any
---@return true? found
function skynet.wakeup(token) end

--- Ends a coroutine that is blocked or has yet to start, or a timer.
---@param thread thread|integer|string
---@return thread|integer|nil killed
function skynet.killthread(thread) end

---@return integer centiseconds since starttime
function skynet.now() end

---@return integer nanoseconds on a monotonic clock
function skynet.hpc() end

---@return integer seconds in Unix time
function skynet.starttime() end

---@return number seconds in Unix time
function skynet.time() end

---@param key string
---@return string?
function skynet.getenv(key) end

--- Raises if the key has a value.
---@param key string
---@param value string|number
function skynet.setenv(key, value) end

--- Logs the values, joined by spaces.
---@param ... any
function skynet.error(...) end

--- Makes allocations fail once this service's Lua state holds `bytes`.
---@param bytes number
function skynet.memlimit(bytes) end

---@return integer queued
function skynet.mqlen() end

---@param what "mqlen"|"message"|"cpu"|"time"|"endless"
---@return number
function skynet.stat(what) end

--- Whether the service has been seen stuck since this was last asked.
---@return boolean
function skynet.endless() end

--- Sets what the debug command INFO answers with.
---@param f function
function skynet.info_func(f) end

--- The number of waits. Given a table, fills it with their stacks.
---@param what? table|integer|thread|"init"
---@return any
function skynet.task(what) end

---@return table<string, string> stacks
function skynet.uniqtask() end

--- Logs each step of this coroutine's calls, through every service that they reach.
---@param note? string
function skynet.trace(note) end

---@return string|false|nil
function skynet.tracetag() end

---@param tag string
---@param event string
---@param ... thread|integer
function skynet.tracelog(tag, event, ...) end

--- rawcall under a tag.
---@async
---@param tag string
---@param address skynet.Address
---@param protocol skynet.ProtocolName
---@param payload? skynet.Payload
---@param size? integer
---@return lightuserdata
---@return integer
function skynet.tracecall(tag, address, protocol, payload, size) end

--- Traces all requests of a protocol, none, or with nil those that come with a tag.
---@param protocol skynet.ProtocolName
---@param flag? boolean
function skynet.traceproto(protocol, flag) end

--- Has skynet.task show where each timer was set.
---@param on boolean
function skynet.trace_timeout(on) end

return skynet
