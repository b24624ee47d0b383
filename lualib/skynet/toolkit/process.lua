--- Child processes, none of which outlives this one. A child that is a node may trade notes with
--- its parent, over a channel of their own: a note is a verb and some bytes.
local children = require "skynet.toolkit.children"
local Event = require "skynet.toolkit.event"
local system = require "skynet.toolkit.system"

local process = {}

local PARENT = 0
local LENGTH = "<I4"

---@class skynet.toolkit.ProcessOptions
---@field cwd? string
---@field env? table<string, any> added to this process's; false removes one
---@field stdin? string a path
---@field stdout? string a path to append to; without it, `on_data` gets the output
---@field stderr? string a path; without it, the same as stdout
---@field orphan_signal? string what it gets when this process ends; "KILL" by default
---@field on_data? fun(bytes: string)
---@field on_note? fun(verb: string, bytes: string)
---@field on_exit? fun(status: integer) after the last of the other two

---@class skynet.toolkit.Process
---@field pid integer
---@field status? integer once it has ended; 128 plus the number for a signal
---@field ended skynet.toolkit.Event gives the status
---@field package options skynet.toolkit.ProcessOptions
---@field package pieces string[] of notes that are not whole yet
---@field package missing integer bytes that must come before there is more to read
local Process = {}
Process.__index = Process

---@type table<integer, skynet.toolkit.Process>
local running = {}
local on_signal

local function track(pid, options)
    running[pid] = setmetatable(
        { pid = pid, options = options, ended = Event.new(), pieces = {}, missing = 0 }, Process)
    return running[pid]
end

---@param words any[] the program and its arguments
---@param options skynet.toolkit.ProcessOptions
---@return skynet.toolkit.Process
function process.spawn(words, options)
    local variables, entries, texts = system.environment(), {}, {}
    for name, value in pairs(options.env or {}) do
        variables[name] = value or nil
    end
    for name, value in pairs(variables) do
        entries[#entries + 1] = name .. "=" .. tostring(value)
    end
    for i, word in ipairs(words) do
        texts[i] = tostring(word)
    end
    return track(children.spawn(texts, entries, options), options)
end

---@param name string such as "TERM"
function Process:signal(name)
    if not self.status then
        children.signal(self.pid, name)
    end
end

local function write_note(id, verb, bytes)
    children.write(id, string.pack("<s4", string.pack("z", verb) .. (bytes or "")))
end

---@param verb string
---@param bytes? string
function Process:note(verb, bytes)
    write_note(self.pid, verb, bytes)
end

--- Once in a node that was spawned with `on_note`.
---@param on_note fun(verb: string, bytes: string)
function process.listen_to_parent(on_note)
    track(PARENT, { on_note = on_note })
    children.open_parent()
end

--- From any service of such a node.
---@param verb string
---@param bytes? string
function process.note_parent(verb, bytes)
    write_note(PARENT, verb, bytes)
end

--- Has SIGINT, SIGTERM and SIGHUP call `handler`, and do nothing else.
---@param handler fun(number: integer)
function process.trap_signals(handler)
    on_signal = handler
    children.trap()
end

---@param peer skynet.toolkit.Process
local function read_notes(peer, bytes)
    table.insert(peer.pieces, bytes)
    peer.missing = peer.missing - #bytes
    if peer.missing > 0 then
        return
    end
    local text, at, header = table.concat(peer.pieces), 1, LENGTH:packsize()
    while true do
        local left = #text - at + 1
        local size = header + (left >= header and LENGTH:unpack(text, at) or 0)
        if left < size then
            peer.pieces, peer.missing = { text:sub(at) }, size - left
            return
        end
        local verb, rest = string.unpack("z", text, at + header)
        peer.options.on_note(verb, text:sub(rest, at + size - 1))
        at = at + size
    end
end

--- For the C half. The handlers that it calls must not block.
---@param kind "data"|"exit"|"signal"
---@param id integer
---@param number integer
---@param bytes string
function process.dispatch(kind, id, number, bytes)
    local peer = running[id]
    if kind == "signal" then
        on_signal(number)
    elseif kind == "exit" then
        running[id], peer.status = nil, number
        if peer.options.on_exit then
            peer.options.on_exit(number)
        end
        peer.ended:finish(number)
    elseif peer.options.on_note then
        read_notes(peer, bytes)
    else
        peer.options.on_data(bytes)
    end
end

return process
