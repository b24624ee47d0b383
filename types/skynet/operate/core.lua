---@meta skynet.operate.core
--- The C half of the inspector. Times are seconds.
local core = {}

---@class skynet.operate.Figures
---@field name string
---@field cpu number
---@field cpu_rate number
---@field messages integer
---@field message_rate number
---@field memory integer
---@field queue integer
---@field busy number how long the turn under way has lasted

---@class skynet.operate.Service: skynet.operate.Figures
---@field handle integer
---@field paused boolean
---@field pooled boolean
---@field delay? number
---@field state? string
---@field node? string

---@class skynet.operate.Group: skynet.operate.Figures
---@field live integer
---@field ended integer

--- Reads every service's figures. The next two read what it has.
function core.take_census() end

---@param chosen integer|string|nil a handle or a name
---@param sort string? a figure, largest first
---@param limit integer
---@return skynet.operate.Service[]
---@return integer count before the limit
function core.services(chosen, sort, limit) end

---@return skynet.operate.Group[]
function core.groups() end

---@class skynet.operate.Survey
---@field unanswered fun(self): integer
---@field rows fun(self): any[][]

--- Each row starts with a handle. "delay" goes on with the seconds that the question took. "waits"
--- with the name, the target as text and as a handle, the seconds and the line, of waits at least
--- `detail` seconds old. "files" with the path, the version, whether that is mixed, and for the
--- first of a version its text, of files whose path contains `detail`.
---@param kind "delay"|"waits"|"files"
---@param handles integer[]
---@param detail? string
---@return skynet.operate.Survey
function core.survey(kind, handles, detail) end

---@param handle integer
---@param on boolean
function core.mark_sampled(handle, on) end

--- Has the marked services send "note_sample" with their stacks.
---@param centiseconds number
function core.sample_for(centiseconds) end

--- `pid`, `version`, `ready`, `life` (the incarnation), `resident` and `cpu`.
---@return table<string, any>
function core.process() end

---@return table<string, integer>
function core.local_names() end

---@param chosen integer|string|nil a handle or a name
---@return integer[]
function core.handles(chosen) end

---@param handle integer
---@return string? name
---@return boolean? is_lua
function core.name_of(handle) end

---@return string? address nil also when the key is the program's own
function core.admin_address() end

---@param host string
---@return boolean
function core.is_loopback(host) end

---@return boolean
function core.has_admin_token() end

---@param given string
---@return boolean
function core.is_admin_token(given) end

---@param path string in the source tree
---@return string
function core.builtin_file(path) end

--- Puts a file's new text in the code cache.
---@param path string
---@param text string
---@return integer version
function core.install_code(path, text) end

---- For the service that is being looked into

---@param path string
---@param version integer
function core.adopt_code(path, version) end

---@param observer (async fun(dispatch: function, session: integer, source: integer, ...))?
function core.observe(observer) end

--- Has this coroutine's steps sent to the inspectors as "note_step".
---@param id string
---@param command string
function core.begin_trace(id, command) end

--- Each row is a path, the estimated bytes and the entries, largest first.
---@param globals table
---@param loaded table
---@param passed_over table?
---@param limit integer
---@return { [1]: string, [2]: integer, [3]: integer }[]
function core.largest_tables(globals, loaded, passed_over, limit) end

--- Gives four values for each reference: its key, its kind, its holder and the closure. The kind is
--- "field", "key", "upvalue", "uservalue", "frame" or "local". The key is a field's own, and for
--- the rest `level << 32 | index`.
---@param globals table
---@param loaded table
---@param passed_over table?
---@param source string as debug.getinfo has it
---@return any[]
function core.find_closures(globals, loaded, passed_over, source) end

return core
