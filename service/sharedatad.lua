--- Keeps this node's copies of published sharedata equal to what the directory names.
---
--- The directory has a version and a hash for each name, and members fetch the bytes from each
--- other. A publisher has every member fetch them before it writes the entry, so that a version
--- which counts does not depend on any one node.
local skynet = require "skynet"
local core = require "skynet.sharedata.core"
local directory = require "skynet.directory"
local queue = require "skynet.queue"

local VERSIONS, MEMBERS = "sharedata", "sharedata-member"
local RETRY_CS = 10
local LONGEST_NAME = 512

local command = {}

--- The bytes that this node can give to others, by hash, each with a count of its uses.
---@type table<string, { view: skynet.sharedata.View, uses: integer }>
local stock = {}
--- What this node serves, by name.
---@type table<string, { version: integer, hash: string, revision: integer }>
local served = {}
--- Hashes that are in stock for a publisher that has not finished, by publisher and ticket.
---@type table<integer, table<string, string>>
local staged = {}
local turns = setmetatable({}, { __mode = "v" })

local function keep(hash, view)
    if not stock[hash] then
        stock[hash] = { view = view, uses = 0 }
    elseif view then
        core.close(view)
    end
    stock[hash].uses = stock[hash].uses + 1
end

local function let_go(hash)
    stock[hash].uses = stock[hash].uses - 1
    if stock[hash].uses == 0 then
        core.close(stock[hash].view)
        stock[hash] = nil
    end
end

---@return integer version 0 for none
---@return string hash
---@return integer revision
local function published(name)
    local entry = directory.get(VERSIONS, name)
    if not entry then
        return 0, "", 0
    end
    local version, hash = skynet.unpack(entry.value)
    return version, hash, entry.revision
end

local function is_member(member)
    return directory.get(MEMBERS, tostring(member)) ~= nil
end

--- Puts the bytes in stock for one use. False means that `member` does not have them.
---@async
local function download(hash, member)
    local pieces, size = {}, 0
    while not stock[hash] do
        local piece, is_last = skynet.call(member, "lua", "piece", hash, size, core.piece_limit())
        if not piece then
            return false
        end
        pieces[#pieces + 1], size = piece, size + #piece
        if is_last then
            local view = core.assemble(pieces)
            assert(core.hash(view) == hash, "published sharedata does not match its hash")
            keep(hash, view)
            table.move({}, 1, #pieces, 1, pieces)
            collectgarbage()
            return true
        end
    end
    keep(hash)
    return true
end

--- As download(), from whichever member has them. A second result says why one could not be asked.
---@async
local function obtain(hash)
    local trouble
    for _, entry in pairs(directory.list(MEMBERS)) do
        local answered, result = pcall(download, hash, entry.owner)
        if answered and result then
            return true
        end
        trouble = trouble or not answered and result
    end
    return false, trouble
end

--- Serves the name's newest version, unless no member has it. Waits for members that are silent.
---@async
local function install(name)
    local reported
    while true do
        local version, hash, revision = published(name)
        local old = served[name]
        if version == 0 or old and old.revision == revision then
            return
        end
        local found, trouble = obtain(hash)
        if found then
            served[name] = { version = version, hash = hash, revision = revision }
            if not old or old.hash ~= hash then
                core.change("sharedata", "publish", { name }, { stock[hash].view })
            end
            if old then
                let_go(old.hash)
            end
        elseif trouble then
            if not reported then
                skynet.error(("waiting for sharedata '%s': %s"):format(name, trouble))
            end
            reported = true
            skynet.sleep(RETRY_CS)
        elseif published(name) == version then
            skynet.error(("no member has version %d of sharedata '%s': publish it again")
                :format(version, name))
            return
        end
    end
end

--- Returns the version that this node then serves.
---@async
function command.serve(_, name)
    local turn = turns[name] or queue()
    turns[name] = turn
    turn(install, name)
    return served[name] and served[name].version or 0
end

function command.piece(_, hash, offset, limit)
    if stock[hash] then
        return core.piece(stock[hash].view, offset, limit)
    end
end

function command.unstage(publisher, ticket)
    local tickets = staged[publisher] or {}
    if tickets[ticket] then
        let_go(tickets[ticket])
        tickets[ticket] = nil
    end
end

---@async
function command.stage(publisher, ticket, hash)
    if download(hash, publisher) then
        staged[publisher] = staged[publisher] or {}
        staged[publisher][ticket] = hash
    end
end

--- Runs `ask` for all members at once. Returns the error of one that failed.
---@async
local function with_each_member(ask)
    local waiting, token, failure = 0, {}, nil
    for _, entry in pairs(directory.list(MEMBERS)) do
        waiting = waiting + 1
        skynet.fork(function()
            local done, cause = pcall(ask, entry.owner)
            failure, waiting = failure or not done and cause, waiting - 1
            skynet.wakeup(token)
        end)
    end
    while waiting > 0 do
        skynet.wait(token)
    end
    return failure
end

--- A member that has died stays one for `node_timeout`. One that is out of this node's reach for
--- much longer is not about to leave.
---@async
local function confirm(member, name, version)
    local deadline
    while is_member(member) do
        local answered, result = pcall(skynet.call, member, "lua", "serve", name)
        if answered and result >= version then
            return
        end
        deadline = deadline or skynet.now() + 300 * tonumber(skynet.getenv "node_timeout")
        if skynet.now() > deadline then
            error(answered and skynet.address(member) .. " serves an older one" or result, 0)
        end
        skynet.sleep(RETRY_CS)
    end
end

---@async
local function commit(name, hash)
    while true do
        local version, _, revision = published(name)
        local record = skynet.packstring(version + 1, hash)
        if directory.replace(VERSIONS, name, record, nil, revision) then
            return version + 1
        end
    end
end

---@async
function command.publish(_, name, ticket)
    local view = core.fetch("transit", { ticket })[1] or error "no value has this ticket"
    core.change("transit", "delete", { ticket })
    assert(#name <= LONGEST_NAME, "the name of published sharedata is over 512 bytes")
    local hash = core.hash(view)
    keep(hash, view)
    local _ <close> = setmetatable({}, {
        __close = function()
            let_go(hash)
            for _, entry in pairs(directory.list(MEMBERS)) do
                pcall(skynet.send, entry.owner, "lua", "unstage", ticket)
            end
        end,
    })
    -- A member that misses this fetches the bytes afterwards.
    with_each_member(function(member)
        skynet.call(member, "lua", "stage", ticket, hash)
    end)
    local version = commit(name, hash)
    local failure = with_each_member(function(member)
        confirm(member, name, version)
    end)
    if failure then
        error(("version %d of sharedata '%s' is published, but a member has not confirmed it: %s")
            :format(version, name, failure), 0)
    end
    return version
end

---@async
local function serve_all()
    for name in pairs(directory.list(VERSIONS)) do
        command.serve(nil, name)
    end
end

--- One that arrives may bring bytes that were lost. One that leaves publishes no more.
---@async
local function member_changed(entry, is_gone)
    serve_all()
    if is_gone then
        for ticket in pairs(staged[entry.owner] or {}) do
            command.unstage(entry.owner, ticket)
        end
        staged[entry.owner] = nil
    end
end

--- Waits for the directory, as a node that starts does to join it.
---@async
local function enrol()
    local self = skynet.self()
    while true do
        local answered, result = pcall(directory.put, MEMBERS, tostring(self), "", self, true)
        if answered and result then
            return
        elseif not answered then
            skynet.error(("waiting for the directory, to share data: %s"):format(result))
        end
        skynet.sleep(answered and RETRY_CS or 10 * RETRY_CS)
    end
end

skynet.start(function()
    skynet.dispatch("lua", function(session, source, name, ...)
        local results = table.pack(command[name](source, ...))
        if session ~= 0 then
            skynet.retpack(table.unpack(results, 1, results.n))
        end
    end)
    -- In this order, a publisher either knows of this node, or has written what it now reads.
    enrol()
    directory.watch(VERSIONS, function(entry)
        command.serve(nil, entry.key)
    end)
    serve_all()
    directory.watch(MEMBERS, member_changed)
end)
