--- Cuts off clients that are too slow. A parser is handed a read function, not a socket, so the
--- deadline belongs to the coroutine, and the read at the bottom says which socket it waits for.
local skynet = require "skynet"
local socket = require "skynet.socket"
local syntax = require "skynet.http.syntax"

local TIMEOUT = syntax.limits()
local RENEWAL_BYTES = 65536

local patience = {}

---@type table<thread, { due: integer, received: integer, socket: integer? }>
local watches = {}
local sweeping = false

-- One timer for the whole service costs less than one for each request.
local function sweep()
    local now, late = skynet.now(), {}
    for thread, watch in pairs(watches) do
        if watch.due <= now then
            watches[thread] = nil
            late[#late + 1] = watch.socket
        end
    end
    sweeping = next(watches) ~= nil
    if sweeping then
        skynet.timeout(TIMEOUT // 16 + 1, sweep)
    end
    for _, id in ipairs(late) do
        socket.shutdown(id)
    end
end

local function finish(thread, ...)
    watches[thread] = nil
    return ...
end

--- As `pcall`, but the reads in `f` must bring all it needs, or 64 KiB, within `http_timeout`.
---@async
---@param f async fun(...): ...
---@return boolean ok, any ...
function patience.pcall(f, ...)
    local thread = coroutine.running()
    if TIMEOUT > 0 then
        watches[thread] = { due = skynet.now() + TIMEOUT, received = 0, socket = nil }
        if not sweeping then
            sweeping = true
            skynet.timeout(TIMEOUT, sweep)
        end
    end
    return finish(thread, pcall(f, ...))
end

--- One long read would hide the peer's progress.
---@async
---@param id integer
---@param size integer
---@return string|false bytes, boolean? too_slow
local function read_in_pieces(id, size)
    local pieces = {}
    for missing = size, 1, -RENEWAL_BYTES do
        local piece, too_slow = patience.read(id, math.min(missing, RENEWAL_BYTES))
        if not piece then
            return false, too_slow
        end
        pieces[#pieces + 1] = piece
    end
    return table.concat(pieces)
end

--- As `socket.read`, but its second result says whether the peer was cut off.
---@async
---@param id integer
---@param size integer?
---@return string|false bytes, boolean? too_slow
function patience.read(id, size)
    local thread = coroutine.running()
    local watch = watches[thread]
    if not watch then
        return (socket.read(id, size))
    elseif size and size > RENEWAL_BYTES then
        return read_in_pieces(id, size)
    end
    watch.socket = id
    local bytes = socket.read(id, size)
    if not bytes then
        return false, watches[thread] == nil
    end
    watch.received = watch.received + #bytes
    if watch.received >= RENEWAL_BYTES then
        watch.due, watch.received = skynet.now() + TIMEOUT, 0
    end
    return bytes
end

return patience
