--- A DNS client for A and AAAA records (RFC 1035), which blocks only the coroutine that asks.
local crypt = require "skynet.crypt"
local skynet = require "skynet"
local socket = require "skynet.socket"

local TYPE_A, TYPE_AAAA, CLASS_IN = 1, 28, 1
local IS_RESPONSE, IS_TRUNCATED, WANTS_RECURSION = 0x8000, 0x0200, 0x0100
local HEADER_SIZE, NAME_LIMIT, LABEL_LIMIT = 12, 253, 63
local NO_SUCH_NAME = 3
--- How long to wait after each sending.
local PATIENCE_CS = { 200, 400, 800, 1600 }
local CACHE_LIMIT = 4096

local dns = { DEFAULT_HOSTS = "/etc/hosts", DEFAULT_RESOLV_CONF = "/etc/resolv.conf" }

local servers, hosts
--- Both are keyed by the question as it is sent.
local cache, cache_size, queries = {}, 0, {}

--- The words of each line, without comments.
local function read_rows(path)
    local rows = {}
    local file <close> = path and io.open(path) or nil
    local text = file and file:read "a" or ""
    for line in text:gsub("^\u{FEFF}", ""):gsub("[#;][^\n]*", ""):gmatch "[^\n]+" do
        local words = {}
        for word in line:gmatch "%S+" do
            words[#words + 1] = word
        end
        rows[#rows + 1] = words
    end
    return rows
end

local function numeric_type(text)
    return text:find ":" and TYPE_AAAA or text:find "^[%d.]+$" and TYPE_A
end

local function read_hosts()
    local found = { [TYPE_A] = {}, [TYPE_AAAA] = {} }
    for _, row in ipairs(read_rows(dns.DEFAULT_HOSTS)) do
        local names = found[numeric_type(row[1] or "")]
        for i = 2, names and #row or 0 do
            local name = row[i]:lower()
            names[name] = names[name] or {}
            table.insert(names[name], row[1])
        end
    end
    return found
end

local function read_servers()
    local found = {}
    for _, row in ipairs(read_rows(dns.DEFAULT_RESOLV_CONF)) do
        if row[1] == "nameserver" and row[2] then
            found[#found + 1] = { host = row[2], port = 53 }
        end
    end
    if not found[1] then
        error(("no name server in %s: Call dns.server first"):format(dns.DEFAULT_RESOLV_CONF), 0)
    end
    return found
end

--- Nil for a name that DNS cannot carry.
local function encode_question(name, record_type)
    if #name > NAME_LIMIT or name:find "[^%w_.-]" then
        return nil
    end
    local labels = {}
    for label in (name .. "."):gmatch "(.-)%." do
        if label == "" or #label > LABEL_LIMIT then
            return nil
        end
        labels[#labels + 1] = string.pack("s1", label)
    end
    return table.concat(labels) .. string.pack(">xI2I2", record_type, CLASS_IN)
end

--- A pointer ends a name, so none need be followed.
local function skip_name(packet, at)
    while true do
        local size = string.unpack("B", packet, at)
        if size == 0 or size > LABEL_LIMIT then
            return at + (size == 0 and 1 or 2)
        end
        at = at + 1 + size
    end
end

--- Returns the addresses and their shortest life in seconds. Raises on a packet cut short.
local function decode_answers(packet, at, count, record_type)
    local addresses, life_s = {}, math.maxinteger
    for _ = 1, count do
        local found_type, _, ttl, data, after =
            string.unpack(">I2I2I4s2", packet, skip_name(packet, at))
        at, life_s = after, math.min(life_s, ttl)
        if found_type == record_type and record_type == TYPE_A then
            addresses[#addresses + 1] = ("%d.%d.%d.%d"):format(string.unpack("BBBB", data))
        elseif found_type == record_type then
            addresses[#addresses + 1] =
                ("%x:%x:%x:%x:%x:%x:%x:%x"):format(string.unpack(">" .. ("I2"):rep(8), data))
        end
    end
    return addresses, life_s
end

local function remember(question, addresses, life_s)
    if not cache[question] then
        if cache_size == CACHE_LIMIT then
            dns.flush()
        end
        cache_size = cache_size + 1
    end
    cache[question] = { addresses = addresses, expiry_cs = skynet.now() + life_s * 100 }
end

--- Anything but the answer to this very question is ignored.
local function read_reply(query, packet)
    local question = query.question
    local echo = packet:sub(HEADER_SIZE + 1, HEADER_SIZE + #question)
    if query.is_settled or echo:lower() ~= question:lower() then
        return
    end
    local id, flags, _, count = string.unpack(">I2I2I2I2", packet)
    if id ~= query.id or flags & IS_RESPONSE == 0 then
        return
    end
    local ok, addresses, life_s =
        pcall(decode_answers, packet, HEADER_SIZE + #question + 1, count, query.record_type)
    local code = flags & 0xf
    if flags & IS_TRUNCATED ~= 0 then
        query.is_truncated, query.addresses = true, ok and addresses[1] and addresses or nil
    elseif not ok then
        return
    elseif addresses[1] then
        query.addresses, query.is_settled = addresses, true
        remember(question, addresses, life_s)
    elseif code == 0 or code == NO_SUCH_NAME then
        query.failure, query.is_settled = code == 0 and "no such record" or "no such name", true
    else
        query.failure = "the server failed with code " .. code
    end
    skynet.wakeup(query)
end

--- If this fails, what fitted in the datagram is the answer.
---@async
local function ask_over_tcp(query, server, packet, patience_cs)
    local due_cs = skynet.now() + patience_cs
    local id, reason = socket.open(server.host, server.port, patience_cs)
    query.failure = "the answer is too large for UDP, and " .. (reason or "none came over TCP")
    if id then
        local timer = skynet.timeout(due_cs - skynet.now(), function() socket.shutdown(id) end)
        socket.write(id, string.pack(">s2", packet))
        local size = socket.read(id, 2)
        read_reply(query, size and socket.read(id, socket.header(size)) or "")
        skynet.cancel(timer)
        socket.close(id)
    end
    query.is_truncated, query.is_settled = false, query.is_settled or query.addresses ~= nil
end

--- Each query has sockets of its own, so that its port is as hard to guess as its id.
---@async
local function ask_servers(query, sockets)
    servers = servers or read_servers()
    local candidates = servers
    local packet = string.pack(">I2I2I2xxxxxx", query.id, WANTS_RECURSION, 1) .. query.question
    for try, patience_cs in ipairs(PATIENCE_CS) do
        local turn = (try - 1) % #candidates + 1
        local server = candidates[turn]
        sockets[turn] = sockets[turn] or socket.udp_dial(server.host, server.port, function(reply)
            read_reply(query, reply)
        end)
        query.failure = ("%s port %s did not answer"):format(server.host, server.port)
        if socket.write(sockets[turn], packet) then
            skynet.sleep(patience_cs, query)
        end
        if query.is_truncated and not query.is_settled then
            ask_over_tcp(query, server, packet, patience_cs)
        end
        if query.is_settled then
            return
        end
    end
end

---@async
local function run(query)
    local sockets = {}
    local ok, failure = pcall(ask_servers, query, sockets)
    queries[query.question] = nil
    query.failure = ok and query.failure or failure
    for _, waiter in ipairs(query.waiters) do
        skynet.wakeup(waiter)
    end
    for _, id in ipairs(sockets) do
        socket.close(id)
    end
end

---@async
---@return string[]
local function look_up(name, question, record_type, timeout)
    local known = cache[question]
    if known and known.expiry_cs > skynet.now() then
        return known.addresses
    end
    local query, waiter = queries[question], {}
    if not query then
        local id = string.unpack("I2", crypt.randomkey())
        query = { id = id, question = question, record_type = record_type, waiters = {} }
        queries[question] = query
        skynet.fork(run, query)
    end
    table.insert(query.waiters, waiter)
    if timeout then
        skynet.sleep(timeout, waiter)
    else
        skynet.wait(waiter)
    end
    -- An old answer is better than none while the servers are away.
    local addresses = query.addresses or not query.is_settled and known and known.addresses
    if not addresses then
        error(("timeout or no answer for %s: %s"):format(name, query.failure), 3)
    end
    return addresses
end

--- Names the server to ask. With no `host`, those in `dns.DEFAULT_RESOLV_CONF` are.
---@param host? string
---@param port? integer 53 by default
function dns.server(host, port)
    servers = host and { { host = host, port = port or 53 } }
end

--- Forgets all answers.
function dns.flush()
    cache, cache_size = {}, 0
end

--- Raises when there is no answer.
---@async
---@param name string
---@param ipv6? boolean
---@param timeout? number centiseconds
---@return string? address nil for a name that is not well formed
---@return string[]|string|nil all every address, or what is wrong with the name
function dns.resolve(name, ipv6, timeout)
    name = name:lower()
    if numeric_type(name) then
        return name
    end
    name = name:gsub("%.$", "")
    local record_type = ipv6 and TYPE_AAAA or TYPE_A
    local question = encode_question(name, record_type)
    if not question then
        return nil, "illegal name"
    end
    hosts = hosts or read_hosts()
    local addresses = hosts[record_type][name] or look_up(name, question, record_type, timeout)
    return addresses[1], table.move(addresses, 1, #addresses, 1, {})
end

return dns
