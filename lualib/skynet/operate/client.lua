--- What the operator's commands share: finding a node, asking it, and their exit status.
local arguments = require "skynet.toolkit.arguments"
local control = require "skynet.operate.control"
local json = require "skynet.operate.json"
local skynet = require "skynet"
local system = require "skynet.toolkit.system"
local tables = require "skynet.operate.tables"

local SYSTEMD_FOLDER = "/run/skyharbor"

---@class skynet.operate.Client
---@field options skynet.toolkit.Arguments
---@field socket string
---@field is_partial boolean some node has not answered
local Client = {}
Client.__index = Client

---@param options skynet.toolkit.Arguments
---@return string path of the socket
local function find_socket(options)
    local config = options.config
        and system.kind(options.config)
        and system.absolute(options.config)
    if options.config and not config then
        arguments.refuse("there is no file %s", options.config)
    end
    local running, chosen = {}, {}
    for _, folder in ipairs {
        control.folder(),
        not os.getenv "SKYHARBOR_CONTROL_DIR" and SYSTEMD_FOLDER or nil,
    } do
        for pid, its_config in pairs(control.nodes(folder)) do
            running[#running + 1] = ("\n  -c %s  (or --pid %d)"):format(its_config, pid)
            if (options.pid or pid) == pid and (config or its_config) == its_config then
                chosen[#chosen + 1] = ("%s/%d.sock"):format(folder, pid)
            end
        end
    end
    table.sort(running)
    if #running == 0 then
        arguments.refuse("no node of this user is running on this machine")
    elseif #chosen ~= 1 then
        arguments.refuse(
            "%s; choose one:%s",
            #chosen == 0 and "that node is not running" or "several nodes are running",
            table.concat(running)
        )
    end
    return chosen[1]
end

---@param words string[]
---@param least integer plain words
---@param most number
---@param kinds? table<string, string> the command's own options
---@return skynet.operate.Client
function Client.new(words, least, most, kinds)
    kinds = kinds or {}
    kinds.config, kinds.pid, kinds.node, kinds.json = "text", "count", "text", "flag"
    local options = arguments.parse(words, kinds, { c = "config", n = "node" })
    if #options < least or #options > most then
        error(arguments.MISUSE)
    end
    return setmetatable(
        { options = options, socket = find_socket(options), is_partial = false },
        Client
    )
end

--- Asks the node at the socket.
---@param seconds number
---@param command string
function Client:ask(seconds, command, ...)
    local request = skynet.packstring(command, ...)
    local is_whole, reply = control.exchange(self.socket, request, seconds + 5)
    if not is_whole then
        arguments.fail("%s", tables.plain(reply))
    end
    local is_read, ok, result = pcall(skynet.unpack, reply)
    if not is_read then
        arguments.fail("the reply has come, but %s", ok)
    elseif not ok then
        arguments.fail("%s", tables.plain(result))
    end
    return result
end

---@param node string
---@param seconds number
---@param command string
function Client:ask_node(node, seconds, command, ...)
    return self:ask(seconds, "at", node, seconds, command, ...)
end

--- Asks all, or the one that --node names.
---@param seconds number
---@param command string
---@return skynet.operate.Answer[]
function Client:ask_all(seconds, command, ...)
    local node = self.options.node
    if node then
        return { { node = node, result = self:ask_node(node, seconds, command, ...) } }
    end
    return self:ask(seconds, "everywhere", seconds, command, ...)
end

--- Iterates over the nodes that had a result, and complains of those that did not answer.
---@param seconds number
---@param command string
---@return fun(): string?, any
function Client:results(seconds, command, ...)
    local answers = self:ask_all(seconds, command, ...)
    return coroutine.wrap(function()
        for _, answer in ipairs(answers) do
            if answer.error then
                self.is_partial = true
                io.stderr:write(
                    tables.plain(("node %s: %s"):format(answer.node, answer.error)),
                    "\n"
                )
            elseif answer.result ~= nil then
                coroutine.yield(answer.node, answer.result)
            end
        end
    end)
end

--- All the services that the operator may mean, of which there is at least one.
---@param target string
---@return { [1]: string, [2]: integer }[] places each a node and a handle
function Client:locate(target)
    local found = {}
    for node, handles in self:results(5, "locate", target) do
        for _, handle in ipairs(handles) do
            found[#found + 1] = { node, handle }
        end
    end
    return found[1] and found or Client.no_such(target)
end

---@param target string
---@return string node
---@return integer handle
function Client:locate_one(target)
    local found = self:locate(target)
    if #found > 1 then
        arguments.refuse(
            "%d services are called %s; give an address, such as %s, or --node",
            #found,
            target,
            skynet.address(found[1][2])
        )
    end
    return found[1][1], found[1][2]
end

---@param target string
---@return any never
function Client.no_such(target)
    arguments.fail("there is no service %s", target)
end

--- A word from the command line: a Lua constant or table if it reads as one, else the text.
---@param word string
---@return any
function Client.value_of(word)
    local looks_so = tonumber(word) and not word:find "^%s*%+"
        or word:find "^[{\"']"
        or word == "true"
        or word == "false"
        or word == "nil"
    if not looks_so then
        return word
    end
    local chunk, mistake = load("return " .. word, "=argument", "t", {})
    local ok, value = pcall(chunk or function()
        error(mistake, 0)
    end)
    if not ok then
        arguments.refuse("cannot read %s: %s", word, value)
    end
    return value
end

--- Prints `data` as JSON or what `render` makes, and gives the exit status.
---@param data any
---@param render fun(): string
---@return integer
function Client:print(data, render)
    io.write(self.options.json and json.encode(data) .. "\n" or render())
    return self.is_partial and 1 or 0
end

return Client
