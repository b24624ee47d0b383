--- Requests and replies over one TCP connection, which is made again when it is needed.
local skynet = require "skynet"
local socket = require "skynet.socket"

local RETRY_STEP_CS, RETRY_LIMIT_CS = 100, 1000

local socket_error = setmetatable({}, { __tostring = function() return "[Error: socket]" end })

---@alias socketchannel.Parser fun(sock: table): any, any, any

--- A request whose reply has not come.
---@class socketchannel.Waiter
---@field parse? socketchannel.Parser
---@field parts? any[]
---@field ok? boolean
---@field value? any

--- One life of a channel's socket. It does not refer to its channel, which can so be collected.
---@class socketchannel.Connection
---@field id integer
---@field sock table what parsers read from
---@field waiters table<any, socketchannel.Waiter> by session, or by place from `first` to `last`
---@field first integer
---@field last integer
---@field is_reading? boolean
---@field is_gone? boolean

local function or_raise(read)
    return function(sock, argument)
        return read(sock[1], argument) or error(socket_error)
    end
end

local plain_reads = { read = or_raise(socket.read), readline = or_raise(socket.readline) }

local function finish(waiter, ok, value)
    waiter.ok, waiter.value = ok, value
    skynet.wakeup(waiter)
end

--- Ends a connection, and fails all who wait on it with `reason`.
---@async
---@param connection? socketchannel.Connection
local function drop(connection, reason)
    if not connection or connection.is_gone then
        return
    end
    local waiters = connection.waiters
    connection.is_gone, connection.waiters = true, {}
    for place = connection.first, connection.last do
        finish(waiters[place], false, reason or socket_error)
        waiters[place] = nil
    end
    for _, waiter in pairs(waiters) do
        finish(waiter, false, reason or socket_error)
    end
    socket.close(connection.id)
end

--- Gives a waiter one reply, or one part of it. Returns whether that was all.
local function deliver(waiter, ok, value, has_more)
    if ok and (has_more or waiter.parts) then
        waiter.parts = waiter.parts or {}
        waiter.parts[#waiter.parts + 1] = value
        if has_more then
            return false
        end
        value = waiter.parts
    end
    finish(waiter, ok and true or false, value)
    return true
end

---@async
local function read_in_order(connection)
    local waiters = connection.waiters
    while connection.first <= connection.last do
        local waiter = waiters[connection.first]
        local parsed, ok, value, has_more = pcall(waiter.parse, connection.sock)
        if connection.is_gone or not parsed then
            return drop(connection, ok)
        elseif deliver(waiter, ok, value, has_more) then
            waiters[connection.first] = nil
            connection.first = connection.first + 1
        end
    end
    connection.is_reading = false
end

---@async
local function read_by_session(connection, parse)
    while not connection.is_gone do
        local parsed, session, ok, value, has_more = pcall(parse, connection.sock)
        if connection.is_gone or not (parsed and session) then
            return drop(connection, session)
        end
        local waiter = connection.waiters[session]
        if not waiter then
            skynet.error("socketchannel: a reply to the unknown session", session)
        elseif deliver(waiter, ok, value, has_more) then
            connection.waiters[session] = nil
        end
    end
end

local function report_overload(id, notify)
    local is_overloaded = false
    local function update(_, unsent_kib)
        if is_overloaded ~= (unsent_kib > 0) then
            is_overloaded = not is_overloaded
            notify(is_overloaded)
        end
    end
    socket.warning(id, update)
    return function() update(id, 0) end
end

---@class socketchannel.Channel
---@field package __host string
---@field package __port? integer
---@field package options table
---@field package backup? table
---@field package reads table
---@field package connection? socketchannel.Connection
---@field package dialler? thread the coroutine that is connecting or authenticating
---@field package bystanders table[] tokens of those who wait for it
---@field package is_closed? boolean
---@field package is_redirected? boolean
local Channel = {}
Channel.__index = Channel

local function attach(channel, id)
    local options = channel.options
    local connection = {
        id = id,
        sock = setmetatable({ id }, channel.reads),
        waiters = {},
        first = 1,
        last = 0,
    }
    local clear_overload = options.overload and report_overload(id, options.overload)
    socket.onclose(id, function()
        -- A reader finds the end by itself, after the replies that came before it.
        if not connection.is_reading then
            drop(connection)
        end
        if clear_overload then
            clear_overload()
        end
    end)
    if options.response then
        connection.is_reading = true
        skynet.fork(read_by_session, connection, options.response)
    end
    return connection
end

local function label(host, port)
    return port and ("%s:%s"):format(host, port) or host
end

--- Connects and authenticates. Returns nothing, or why that failed.
---@async
local function try_address(channel, host, port)
    local id, reason = socket.open(host, port)
    if not id then
        return reason
    end
    channel.__host, channel.__port = host, port
    channel.connection, channel.is_redirected = attach(channel, id), false
    local ok, failure = true, nil
    if channel.options.auth and not channel.is_closed then
        ok, failure = pcall(channel.options.auth, channel)
    end
    if not ok or channel.is_closed then
        drop(channel.connection)
    end
    if not ok then
        return ("auth failed at %s: %s"):format(label(host, port), failure)
    elseif channel.connection.is_gone then
        return label(host, port) .. " closed the connection"
    end
end

--- The host, and then each backup. `auth` may change both meanwhile.
local function next_address(channel, tried)
    if not tried[label(channel.__host, channel.__port)] then
        return channel.__host, channel.__port
    end
    for _, backup in ipairs(channel.backup or {}) do
        local host, port = backup, channel.__port
        if type(backup) == "table" then
            host, port = backup.host, backup.port
        end
        if not tried[label(host, port)] then
            return host, port
        end
    end
end

---@async
local function try_every_address(channel)
    local tried, redirects = {}, {}
    while not channel.is_closed do
        local host, port = next_address(channel, tried)
        if not host then
            return false
        end
        tried[label(host, port)] = true
        local reason = try_address(channel, host, port)
        if not reason then
            return true
        end
        local wanted = label(channel.__host, channel.__port)
        if channel.is_redirected and not redirects[wanted] then
            redirects[wanted], tried[wanted] = true, nil
        else
            skynet.error("socketchannel:", reason)
        end
    end
    return false
end

---@async
local function dial(channel, once)
    local delay_cs = 0
    while not (try_every_address(channel) or once or channel.is_closed) do
        skynet.sleep(delay_cs)
        delay_cs = math.min(delay_cs + RETRY_STEP_CS, RETRY_LIMIT_CS)
    end
end

local dialling = {
    __close = function(guard)
        local channel = guard.channel
        local bystanders = channel.bystanders
        channel.dialler, channel.bystanders = nil, {}
        for _, token in ipairs(bystanders) do
            skynet.wakeup(token)
        end
    end,
}

local function live_connection(channel)
    local connection = channel.connection
    return connection and not connection.is_gone and not socket.disconnected(connection.id)
        and connection
end

--- The connection, made if need be. Nil means that the channel is closed.
---@async
---@return socketchannel.Connection?
local function connected(channel, once)
    local dialler = channel.dialler
    if dialler and dialler ~= coroutine.running() then
        local token = {}
        table.insert(channel.bystanders, token)
        skynet.wait(token)
    elseif not dialler and not live_connection(channel) then
        channel.dialler = coroutine.running()
        local _ <close> = setmetatable({ channel = channel }, dialling)
        drop(channel.connection)
        dial(channel, once)
    end
    if not channel.is_closed then
        return live_connection(channel) or error(socket_error)
    end
end

---@async
local function usable(channel, once)
    return connected(channel, once)
        or error(("the channel to %s is closed"):format(label(channel.__host, channel.__port)), 3)
end

---@async
local function await(channel, connection, response)
    local waiter = {}
    if channel.options.response then
        connection.waiters[response] = waiter
    else
        waiter.parse = response
        connection.last = connection.last + 1
        connection.waiters[connection.last] = waiter
        if not connection.is_reading then
            connection.is_reading = true
            skynet.fork(read_in_order, connection)
        end
    end
    skynet.wait(waiter)
    if not waiter.ok then
        error(waiter.value, 0)
    end
    return waiter.value
end

--- Connects now. Tries until it succeeds, or with `once` raises `socketchannel.error`.
---@async
---@param once? boolean
---@return boolean connected false when the channel was closed meanwhile
function Channel:connect(once)
    self.is_closed = false
    return connected(self, once) ~= nil
end

--- Sends a request, and returns the reply if there is a `response`.
---@async
---@param request string|string[]
---@param response? any a parser, or in session mode the session
---@param padding? string[] further parts; all are then sent at low priority
---@return any
function Channel:request(request, response, padding)
    local connection = usable(self, true)
    local write = padding and socket.lwrite or socket.write
    local sent = write(connection.id, request)
    if padding then
        for _, part in ipairs(padding) do
            sent = sent and write(connection.id, part)
        end
    end
    if not sent then
        drop(connection)
        error(socket_error)
    end
    if response ~= nil then
        return await(self, connection, response)
    end
end

--- Waits for a reply without sending anything.
---@async
---@param response any a parser, or in session mode the session
---@return any
function Channel:response(response)
    return await(self, usable(self), response)
end

---@async
function Channel:close()
    self.is_closed = true
    drop(self.connection)
end

--- The next request connects there.
---@async
---@param host string
---@param port? integer
function Channel:changehost(host, port)
    self.__host, self.__port, self.is_redirected = host, port or self.__port, true
    drop(self.connection)
end

---@param backup? (string|{host: string, port: integer})[]
function Channel:changebackup(backup)
    self.backup = backup
end

function Channel:__gc()
    pcall(drop, self.connection)
end

local socketchannel = { error = socket_error }

---@param options table see docs/sockets.md
---@return socketchannel.Channel
function socketchannel.channel(options)
    local reads = {
        read = options.socket_read or plain_reads.read,
        readline = options.socket_readline or plain_reads.readline,
    }
    return setmetatable({
        __host = options.host or error("a channel needs a host", 2),
        __port = options.port,
        options = { auth = options.auth, response = options.response, overload = options.overload },
        backup = options.backup,
        reads = { __index = reads },
        bystanders = {},
    }, Channel)
end

return socketchannel
