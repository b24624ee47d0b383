---@meta skynet.socket
--- TCP and UDP for coroutines. docs/sockets.md is the manual.
local socket = {}

---@alias socket.Data string|string[]|userdata|lightuserdata a light userdata is freed
---@alias socket.OnDatagram fun(data: string, from: string)

---@class socket.Report
---@field id integer
---@field address integer the owner's handle
---@field type "LISTEN"|"TCP"|"UDP"|"BIND"|"CLOSING"
---@field rtime integer
---@field accept? integer
---@field sock? string
---@field peer? string
---@field read? integer
---@field write? integer
---@field wbuffer? integer
---@field wtime? integer
---@field reading? boolean
---@field writing? boolean

---@async
---@param host string or "host:port", with no `port`
---@param port? integer
---@param timeout? number centiseconds
---@return integer? id
---@return string? reason
function socket.open(host, port, timeout) end

--- The host of this service's last `socket.open` that succeeded.
---@return string?
function socket.dialed() end

---@async
---@param host string
---@param port? integer
---@param backlog? integer
---@return integer id
---@return string address
---@return integer port
function socket.listen(host, port, backlog) end

---@param fd integer
---@return integer? id
---@return string? reason
function socket.bind(fd) end

---@return integer? id
---@return string? reason
function socket.stdin() end

---@param id integer
---@param accept? fun(id: integer, peer: string)
---@return integer? id
---@return string? reason
function socket.start(id, accept) end

---@async
---@param id integer
---@param size? integer
---@return string|false data
---@return string? rest
function socket.read(id, size) end

---@async
---@param id integer
---@param separator? string
---@return string|false line
---@return string? rest
function socket.readline(id, separator) end

---@async
---@param id integer
---@return string|false
function socket.readall(id) end

---@async
---@param id integer
---@return boolean is_connected
function socket.block(id) end

---@param bytes string
---@return integer
function socket.header(bytes) end

---@param id integer
---@param data socket.Data
---@param size? integer
---@return boolean
function socket.write(id, data, size) end

socket.lwrite = socket.write

---@param id integer
---@return integer? bytes
function socket.unsent(id) end

--- All that has come from the peer so far, read or not.
---@param id integer
---@return integer? bytes
function socket.received(id) end

---@param id integer
---@param bytes integer
function socket.sendlimit(id, bytes) end

---@async
---@param callback? socket.OnDatagram
---@param host? string
---@param port? integer
---@return integer id
function socket.udp(callback, host, port) end

---@async
---@param host string
---@param port? integer
---@param callback? socket.OnDatagram
---@return integer id
function socket.udp_listen(host, port, callback) end

socket.udp_dial = socket.udp_listen

---@async
---@param id integer
---@param host string
---@param port? integer
---@param callback? socket.OnDatagram
function socket.udp_connect(id, host, port, callback) end

---@param from string
---@return string address
---@return integer port
function socket.udp_address(from) end

---@param id integer
---@param to string
---@param data socket.Data
---@param size? integer
---@return boolean
function socket.sendto(id, to, data, size) end

---@async
---@param id integer
function socket.close(id) end

---@param id integer
function socket.close_fd(id) end

---@param id integer
function socket.shutdown(id) end

---@param id integer
function socket.abandon(id) end

---@param id integer
function socket.pause(id) end

---@param id integer
---@param bytes? integer
function socket.limit(id, bytes) end

---@param id integer
---@param callback? fun(id: integer, unsent_kib: integer)
function socket.warning(id, callback) end

---@param id integer
---@param callback? fun(id: integer)
function socket.onclose(id, callback) end

--- `close` will first write what `compose` returns.
---@param id integer
---@param compose? fun(): string?
function socket.farewell(id, compose) end

---@param id integer
---@return boolean
function socket.invalid(id) end

---@param id integer
---@return boolean?
function socket.disconnected(id) end

---@return socket.Report[]
function socket.netstat() end

---@async
---@param host string
---@return string[] addresses
function socket.resolve(host) end

return socket
