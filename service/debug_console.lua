--- The operator's console: `debug_console [HOST] PORT`. It takes command lines, or one command in
--- an HTTP request. Whoever connects can run code, so a browser must never be made to.
local skynet = require "skynet"
local socket = require "skynet.socket"
local Input = require "skynet.http.input"
local message = require "skynet.http.message"
local patience = require "skynet.http.patience"
local run_command = require "skynet.console.commands"
local unescape = require("skynet.http.syntax").unescape

local MAX_LINE_BYTES = 1 << 20

local arguments = { ... }
local port = tonumber(table.remove(arguments))
local host = table.remove(arguments) or "127.0.0.1"
assert(port and #arguments == 0, "debug_console takes [HOST] PORT")

---@class console.Terminal
---@field id integer the socket
---@field input http.Input
local Terminal = {}
Terminal.__index = Terminal

--- The next line with its ending, left unread.
---@async
---@return string
function Terminal:peek_line()
    local input, seen = self.input, 0
    while true do
        local feed = input.data:find("\n", input.at + seen, true)
        seen = feed and feed - input.at or input:buffered()
        if seen > MAX_LINE_BYTES then
            error("the line is longer than 1 MiB", 0)
        elseif feed then
            return input.data:sub(input.at, feed)
        end
        input:fill(1)
    end
end

---@async
---@return string
function Terminal:read_line()
    return (self.input:take(#self:peek_line()):gsub("\r?\n", ""))
end

---@async
---@param text string
function Terminal:write(text)
    socket.write(self.id, text)
end

--- A page can hide these fields only from its own site, and to pass for that it must have pointed
--- a name of its own at this address.
---@param header http.Header
---@return boolean
local function is_from_browser(header)
    local agent, name = header["user-agent"] or "", (header.host or "localhost"):gsub(":%d*$", "")
    local is_ours = name == host or name == "localhost" or name:find "^[%d.]+$" or name:find "^%["
    return not is_ours
        or type(agent) ~= "string"
        or agent:find "Mozilla" ~= nil
        or (header.origin or header.referer or header["sec-fetch-site"]) ~= nil
end

--- The command is a POST's body, or a GET's path with "/" between the words.
---@async
---@param input http.Input
---@return string
local function read_http_command(input)
    local method, target, header = message.read_request_head(input)
    if is_from_browser(header) or method ~= "GET" and method ~= "POST" then
        error("refused a request that a web page could have sent", 0)
    elseif method == "POST" then
        return message.read_body(input, header, message.framing(header) or 0, MAX_LINE_BYTES)
    end
    return (target:gsub("/", " "):gsub("%%%x%x", unescape))
end

---@async
---@param terminal console.Terminal
local function converse(terminal)
    terminal:write "Welcome to skynet console\n"
    -- A page can also open TLS or TURN connections, with lines of its own inside the greeting.
    local first = terminal:peek_line()
    if first:find "[\0-\8\14-\26]" then
        error("refused a connection that does not speak text", 0)
    elseif first:find " HTTP/%d%.%d\r?\n" then
        local ok, command = patience.pcall(read_http_command, terminal.input)
        return terminal:write(run_command(ok and command or error(command, 0)))
    end
    while true do
        local line = terminal:read_line()
        if line:find "%S" then
            terminal:write(run_command(line, terminal))
        end
    end
end

---@async
---@param id integer
---@param peer string
local function serve(id, peer)
    if not socket.start(id) then
        return
    end
    skynet.error(peer, "connected")
    local closed = false
    ---@async
    local input = Input.new(function(size)
        local bytes = patience.read(id, size)
        closed = not bytes
        return bytes --[[@as string]]
    end)
    local terminal = setmetatable({ id = id, input = input }, Terminal)
    local ok, err = pcall(converse, terminal)
    if not ok and not closed then
        skynet.error(peer, err)
        terminal:write(tostring(err) .. "\n<CMD Error>\n")
    end
    skynet.error(peer, "disconnect")
    socket.close(id)
end

---@async
skynet.start(function()
    local listener, bound_host, bound_port = socket.listen(host, port)
    skynet.error(("Start debug console at %s:%s"):format(bound_host, bound_port))
    socket.start(listener, function(id, peer) skynet.fork(serve, id, peer) end)
end)
