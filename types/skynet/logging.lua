---@meta skynet.logging
--- `skynet.error` at each level. Lines below the `logger_level` key are left out.
local logging = {}

---@param ... any joined by spaces
function logging.debug(...) end

---@param ... any
function logging.info(...) end

---@param ... any
function logging.warning(...) end

---@param ... any
function logging.error(...) end

return logging
