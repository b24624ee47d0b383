--- Sockets as read and write functions, which raise `socket_error` when the connection has ended.
local skynet = require "skynet"
local socket = require "skynet.socket"
local Input = require "skynet.http.input"
local patience = require "skynet.http.patience"

--- Over the 1 MiB from which `socket_stall_timeout` applies, so that no wait is endless.
local PACED_BACKLOG = 4 << 20

local latest_failure = "[Socket Error]"

--- One value for every failure, so that programs can compare with it. Calling it sets its text.
local socket_error = setmetatable({}, {
    __tostring = function() return latest_failure end,
    __call = function(self, cause)
        latest_failure = "[Socket Error] : " .. tostring(cause)
        return self
    end,
})

local sockethelper = {
    socket_error = socket_error,
    readall = socket.readall,
    close = socket.close,
    shutdown = socket.shutdown,
}

---@param id integer
---@param ahead string? bytes already taken from the socket, to be read first
---@return http.Read
function sockethelper.readfunc(id, ahead)
    ---@async
    local function read(size, prompt)
        if prompt then
            socket.write(id, prompt)
        end
        local bytes, too_slow = patience.read(id, size)
        if not bytes then
            local cause = too_slow and "the peer was slower than http_timeout" or "closed"
            error(socket_error(("read failed fd = %d: %s"):format(id, cause)))
        end
        return bytes
    end
    return ahead and Input.new(read, ahead):reader() or read
end

---@param id integer
---@return http.Write
function sockethelper.writefunc(id)
    ---@async
    return function(bytes, is_paced)
        if not socket.write(id, bytes) then
            error(socket_error(("write failed fd = %d: closed"):format(id)))
        end
        while is_paced == true and (socket.unsent(id) or 0) > PACED_BACKLOG do
            skynet.sleep(1)
        end
    end
end

---@async
---@param host string
---@param port integer
---@param timeout number? centiseconds
---@return integer id
function sockethelper.connect(host, port, timeout)
    local id, cause = socket.open(host, port, timeout)
    if not id then
        error(socket_error(("connect failed host = %s port = %s: %s"):format(host, port, cause)))
    end
    return id
end

return sockethelper
