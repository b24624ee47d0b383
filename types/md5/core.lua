---@meta md5.core
local md5 = {}

---@param text string
---@return string digest 16 bytes
function md5.sum(text) end

---@param text string
---@return string hex
function md5.sumhexa(text) end

---@param text string
---@param key string
---@return string hex
function md5.hmacmd5(text, key) end

---@param text string
---@param other string of the same length
---@return string
function md5.exor(text, other) end

--- Enciphers with MD5 in feedback mode.
---@param text string
---@param key string
---@param seed string? up to 16 bytes; the default is random
---@return string
function md5.crypt(text, key, seed) end

---@param text string from `md5.crypt`
---@param key string
---@return string
function md5.decrypt(text, key) end

return md5
