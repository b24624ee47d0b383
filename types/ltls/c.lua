---@meta ltls.c
-- luacheck: ignore Context Session
--- TLS as a filter between strings. `http.tlshelper` puts it on a socket.
local ltls = {}

---@class ltls.Context
local Context = {}

---@param chain_file string PEM
---@param key_file string PEM, not encrypted
function Context:set_cert(chain_file, key_file) end

---@param list string an OpenSSL cipher list, for TLS 1.2
function Context:set_ciphers(list) end

--- Clients of this context trust these certificates, and no others.
---@param file string PEM
function Context:set_ca(file) end

--- The default is the `tls_verify` key.
---@param verify boolean
function Context:set_verify(verify) end

---@class ltls.Session
local Session = {}

---@param received string?
---@return string? to_send
function Session:handshake(received) end

---@return boolean
function Session:finished() end

---@param received string?
---@return string plain, boolean? ended
function Session:read(received) end

---@param plain string?
---@return string to_send
function Session:write(plain) end

--- Sets the name that is sent to the server, and that its certificate must be for.
---@param host string
---@return integer
function Session:set_ext_host_name(host) end

--- The close_notify to send, once. It works after `close` too.
---@return string to_send
function Session:shutdown() end

function Session:close() end

---@return ltls.Context
function ltls.newctx() end

---@param role "client"|"server"
---@param context ltls.Context
---@param host string? of a client; the default is the host that the service connected to last
---@return ltls.Session
function ltls.newtls(role, context, host) end

return ltls
