--- Cuts off clients that are too slow. A parser is handed a read function, not a socket, so the
--- deadline belongs to the coroutine, and the read at the bottom says which socket it waits for.
local skynet = require "skynet"
local socket = require "skynet.socket"
local syntax = require "skynet.http.syntax"

local TIMEOUT = syntax.limits()
local SWEEP_CS = TIMEOUT // 32 + 1
local RENEWAL_BYTES = 65536

local patience = {}

--- The socket that each watched coroutine read last, or 0.
---@type table<thread, integer>
local watched = {}
--- Made by the first sweep that finds a coroutine, so that a quick request costs no table.
---@type table<thread, { due: integer, received: integer }>
local marks = {}
local sweeping = false

-- One timer for the whole service costs less than one for each request.
local function sweep()
    local now = skynet.now()
    for thread, id in pairs(watched) do
        local mark, received = marks[thread], socket.received(id) or 0
        if not mark or received - mark.received >= RENEWAL_BYTES then
            marks[thread] = { due = now + TIMEOUT, received = received }
        elseif mark.due <= now then
            watched[thread], marks[thread] = nil, nil
            socket.shutdown(id)
        end
    end
    sweeping = next(watched) ~= nil
    if sweeping then
        skynet.timeout(SWEEP_CS, sweep)
    end
end

local function finish(thread, ...)
    watched[thread] = nil
    if marks[thread] then
        marks[thread] = nil
    end
    return ...
end

--- As `pcall`, but the reads in `f` must bring all it needs, or 64 KiB, within `http_timeout`.
---@async
---@param f async fun(...): ...
---@return boolean ok, any ...
function patience.pcall(f, ...)
    local thread = coroutine.running()
    if TIMEOUT > 0 then
        watched[thread] = 0
        if not sweeping then
            sweeping = true
            skynet.timeout(SWEEP_CS, sweep)
        end
    end
    return finish(thread, pcall(f, ...))
end

--- As `socket.read`, but its second result says whether the peer was cut off.
---@async
---@param id integer
---@param size integer?
---@return string|false bytes, boolean? too_slow
function patience.read(id, size)
    local thread = coroutine.running()
    if not watched[thread] then
        return (socket.read(id, size))
    end
    watched[thread] = id
    return socket.read(id, size), not watched[thread]
end

return patience
