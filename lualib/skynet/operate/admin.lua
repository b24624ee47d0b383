--- The HTTP side of the inspector: metrics, health, and a page. It changes nothing.
local core = require "skynet.operate.core"
local figures = require "skynet.operate.figures"
local json = require "skynet.operate.json"
local mesh = require "skynet.operate.mesh"
local skynet = require "skynet"
local socket = require "skynet.socket"

local admin = {}

local MOST_CLIENTS, MOST_REQUEST_BYTES, PATIENCE = 128, 16384, 1000
local REASONS = {
    [200] = "OK",
    [400] = "Bad Request",
    [401] = "Unauthorized",
    [403] = "Forbidden",
    [404] = "Not Found",
    [405] = "Method Not Allowed",
    [503] = "Service Unavailable",
}
local TEXT = "text/plain; charset=utf-8"
local POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; "
    .. "connect-src 'self'; frame-ancestors 'none'"

local state, state_at = "", -math.huge

---@param name string
---@param kind string
local function asset(name, kind)
    return function()
        return 200,
            core.builtin_file("lualib/skynet/operate/page/" .. name),
            kind .. "; charset=utf-8"
    end
end

--- What holds no figures, and so needs no token: a probe has none, and the page asks with its own.
---@type table<string, fun(): integer, string, string?>
local OPEN = {
    ["/"] = asset("index.html", "text/html"),
    ["/page.js"] = asset("page.js", "text/javascript"),
    ["/page.css"] = asset("page.css", "text/css"),
    ["/healthz"] = function()
        return 200, "ok\n"
    end,
    ["/readyz"] = function()
        local is_ready = core.process().ready
        return is_ready and 200 or 503, is_ready and "ready\n" or "not ready\n"
    end,
}

---@type table<string, async fun(): integer, string, string?>
local GUARDED = {
    ---@async
    ["/metrics"] = function()
        return 200, require "skynet.operate.metrics"(), "text/plain; version=0.0.4; charset=utf-8"
    end,
    ---@async
    ["/state"] = function()
        if skynet.now() - state_at >= 100 then
            state = json.encode {
                nodes = mesh.everywhere(2, "summary", true),
                services = mesh.everywhere(2, "services", nil, "cpu_rate", 15),
            }
            state_at = skynet.now()
        end
        return 200, state, "application/json"
    end,
}

---@async
---@param request string up to the empty line
---@return integer status
---@return string body
---@return string? kind
local function answer(request)
    local method, path = request:match "^(%u+) (/[^ ?]*)%S* HTTP/1%.[01]%f[\r\0]"
    local host = request:match "\r\n[Hh][Oo][Ss][Tt]: *([^\r]*)" or "localhost"
    if not method then
        return 400, "this is not an HTTP request\n"
    elseif method ~= "GET" and method ~= "HEAD" then
        return 405, "only GET and HEAD are served\n"
    elseif OPEN[path] then
        return OPEN[path]()
    elseif not GUARDED[path] then
        return 404, "try /, /metrics, /healthz or /readyz\n"
    elseif core.has_admin_token() then
        local token = request:match "\r\n[Aa]uthorization: *[Bb]earer +([^\r]*)"
        if not core.is_admin_token(token or "") then
            return 401, "send admin_token as: Authorization: Bearer TOKEN\n"
        end
    elseif not core.is_loopback((host:gsub(":%d+$", ""))) then
        -- A web page can have its own name resolve to this machine, but cannot choose this header.
        return 403, "without admin_token, only requests for localhost are served\n"
    end
    return GUARDED[path]()
end

---@async
---@param id integer
local function serve(id)
    local timer = skynet.timeout(PATIENCE, function()
        socket.shutdown(id)
    end)
    socket.start(id)
    socket.limit(id, MOST_REQUEST_BYTES)
    local request = socket.readline(id, "\r\n\r\n")
    skynet.cancel(timer)
    if request then
        local status, body, kind = answer(request)
        local head = {
            ("HTTP/1.1 %d %s"):format(status, REASONS[status]),
            "Content-Type: " .. (kind or TEXT),
            "Content-Length: " .. #body,
            "Connection: close",
            "Cache-Control: no-store",
            "X-Content-Type-Options: nosniff",
            "Content-Security-Policy: " .. POLICY,
        }
        body = request:find "^HEAD" and "" or body
        socket.write(id, table.concat(head, "\r\n") .. "\r\n\r\n" .. body)
    end
end

---@async
---@param address string
function admin.start(address)
    local host, port = address:match "^%[?(.-)%]?:(%d+)$"
    if not host then
        return require("skynet.logging").warning(
            ("admin is %q, which is no host:port, so nothing is served"):format(address)
        )
    end
    local listens, listener = pcall(socket.listen, host, tonumber(port))
    if not listens then
        error("admin: " .. listener, 0)
    end
    local clients = 0
    ---@async
    socket.start(listener, function(id)
        clients = clients + 1
        local _ <close> = setmetatable({}, {
            __close = function()
                clients = clients - 1
                socket.close(id)
            end,
        })
        if clients <= MOST_CLIENTS then
            serve(id)
        end
    end)
    ---@async
    skynet.fork(function()
        while true do
            skynet.sleep(500)
            figures.summary()
        end
    end)
end

return admin
