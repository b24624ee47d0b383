---@meta skynet.crypt
--- Encodings, SHA-1, and the primitives of skynet's login protocol, whose keys have 8 bytes.
local crypt = { padding = { iso7816_4 = 0, pkcs7 = 1 } }

---@param bytes string
---@return string text lower case
function crypt.hexencode(bytes) end

---@param text string
---@return string bytes
function crypt.hexdecode(text) end

---@param bytes string
---@return string text
function crypt.base64encode(bytes) end

--- White space and missing padding are allowed.
---@param text string
---@return string bytes
function crypt.base64decode(text) end

---@param text string
---@param key string repeated as needed
---@return string
function crypt.xor_str(text, key) end

---@param text string
---@return string digest 20 bytes
function crypt.sha1(text) end

---@param key string
---@param text string
---@return string digest 20 bytes
function crypt.hmac_sha1(key, text) end

--- From the system's secure source, and never all zero.
---@return string key
function crypt.randomkey() end

---@param private string
---@return string public
function crypt.dhexchange(private) end

---@param their_public string
---@param private string
---@return string secret
function crypt.dhsecret(their_public, private) end

---@param text string
---@return string key
function crypt.hashkey(text) end

---@param challenge string 8 bytes
---@param key string
---@return string code
function crypt.hmac64(challenge, key) end

---@param challenge string 8 bytes
---@param key string
---@return string code
function crypt.hmac64_md5(challenge, key) end

---@param key string
---@param text string
---@return string code
function crypt.hmac_hash(key, text) end

---@param key string
---@param text string
---@param padding integer? from `crypt.padding`; the default is `iso7816_4`
---@return string
function crypt.desencode(key, text, padding) end

---@param key string
---@param text string
---@param padding integer?
---@return string
function crypt.desdecode(key, text, padding) end

return crypt
