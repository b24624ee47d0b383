--- Runs the singletons that this node has offered to be a home for.
---
--- The right to run one is a seat: an entry in the directory that goes with this node's lease, and
--- whose revision is the fencing number. The seat is taken before the service is launched, and the
--- name only once it has started, so there are never two instances, and no half-started one is
--- found by name.
local skynet = require "skynet"
require "skynet.manager"
local core = require "skynet.singleton.core"
local directory = require "skynet.directory"

local SEATS, NAMES = "singleton", "name"
-- The value of a name that an instance has, which tells it from any other service's.
local MARK = "singleton"
-- In centiseconds. An instance that ends young is followed after a delay, which doubles.
local MIN_DELAY, MAX_DELAY, YOUNG = 10, 500, 1000
local LEASE_POLL = 5

---@class singletons.Offer
---@field name string
---@field line string the service and its arguments
---@field callers fun(ok: boolean, ...)[] those waiting for there to be an instance
---@field has_worked? boolean there has been one, so a failure to start is no mistake in the offer

---@class singletons.Instance
---@field handle integer 0 until it is launched
---@field fence integer
---@field ended? boolean
---@field failure? string

---@type table<string, singletons.Offer>
local offers = {}
---@type table<singletons.Instance, true>
local instances = {}
local stopping = false

---@param offer singletons.Offer
local function answer_callers(offer, ...)
    local callers = offer.callers
    offer.callers = {}
    for _, respond in ipairs(callers) do
        respond(true, ...)
    end
end

---@param offer singletons.Offer
local function review(offer)
    local entry = directory.get(NAMES, offer.name)
    if entry and entry.value == MARK then
        offer.has_worked = true
        answer_callers(offer, entry.owner)
    elseif entry and #offer.callers > 0 then
        skynet.error(("the singleton %s waits for %s to give up that name"):format(
            offer.name, skynet.address(entry.owner)))
    end
    skynet.wakeup(offer)
end

--- Returns the fencing number and the lease, or nothing when another node was quicker.
---@async
---@param offer singletons.Offer
---@return integer?, lightuserdata?
local function take_seat(offer)
    local seat = directory.get(SEATS, offer.name)
    -- A seat of our own is left from a write whose outcome was unknown.
    if directory.get(NAMES, offer.name) or (seat and seat.owner ~= skynet.self()) then
        skynet.wait(offer)
        return
    end
    -- Read before the write: if it still holds afterwards, the seat was taken under it.
    local lease = core.lease()
    if core.time_left(lease) > 0 then
        local answered, taken, entry = pcall(directory.replace, SEATS, offer.name, "",
            skynet.self(), seat and seat.revision or 0)
        if answered and taken and entry and core.time_left(lease) > 0 then
            return entry.revision, lease
        end
    end
    skynet.sleep(LEASE_POLL)
end

---@async
---@param name string
---@param handle integer
---@return boolean
local function take_name(name, handle)
    local taken, entry = directory.claim(NAMES, name, MARK, handle)
    -- It may have registered the name itself, as a service does that was not written for this.
    if taken and entry and entry.value ~= MARK then
        taken = directory.replace(NAMES, name, MARK, handle, entry.revision)
    end
    return taken
end

---@async
---@param offer singletons.Offer
---@param instance singletons.Instance
---@param lease lightuserdata
local function start(offer, instance, lease)
    core.launch("snlua " .. offer.line, lease, instance)
    skynet.watch(instance.handle, function()
        instance.ended = true
        skynet.wakeup(offer)
    end)
    local answered, named = pcall(take_name, offer.name, instance.handle)
    if answered and named then
        skynet.error(("the singleton %s runs here as %s, with the fencing number %d"):format(
            offer.name, skynet.address(instance.handle), instance.fence))
    else
        instance.ended = true
    end
end

--- Returns when the instance has ended, with the cause if it could not start.
---@async
---@param offer singletons.Offer
---@param fence integer
---@param lease lightuserdata
---@return string? failure
local function run_instance(offer, fence, lease)
    local instance = { handle = 0, fence = fence }
    instances[instance] = true
    skynet.fork(function()
        local started, failure = pcall(start, offer, instance, lease)
        if not started then
            instance.ended, instance.failure = true, failure
        end
        skynet.wakeup(offer)
    end)
    -- The lease stops it at its next message. This ends one that gets none.
    repeat
        local left = core.time_left(lease)
        if left == math.huge then
            skynet.wait(offer)
        else
            skynet.sleep(left, offer)
        end
    until instance.ended or core.time_left(lease) == 0
    instances[instance] = nil
    skynet.kill(instance.handle)
    if core.time_left(lease) == 0 then
        skynet.error(("the singleton %s has stopped here: this node's lease has lapsed"):format(
            offer.name))
        return nil
    end
    return instance.failure
end

---@async
---@param offer singletons.Offer
local function keep(offer)
    local delay = MIN_DELAY
    while offers[offer.name] == offer and not stopping do
        local fence, lease = take_seat(offer)
        if fence and lease then
            local began = skynet.now()
            local failure = run_instance(offer, fence, lease)
            while not pcall(directory.remove, SEATS, offer.name, skynet.self()) do
                skynet.sleep(LEASE_POLL)
            end
            if failure and not offer.has_worked then
                offers[offer.name] = nil
                answer_callers(offer, nil, failure)
            elseif failure then
                skynet.error(("the singleton %s did not start: %s"):format(offer.name, failure))
            end
            delay = skynet.now() - began < YOUNG and math.min(delay * 2, MAX_DELAY) or MIN_DELAY
            skynet.sleep(delay)
        end
    end
end

local commands = {}

function commands.offer(_, name, line)
    local offer = offers[name]
    if not offer then
        offer = { name = name, line = line, callers = {} }
        offers[name] = offer
        skynet.fork(keep, offer)
    elseif offer.line ~= line then
        skynet.retpack(nil, ("this node has already offered %q for %s"):format(offer.line, name))
        return
    end
    table.insert(offer.callers, skynet.response())
    review(offer)
end

function commands.fence(source)
    for instance in pairs(instances) do
        if instance.handle == source then
            skynet.retpack(instance.fence)
            return
        end
    end
    skynet.retpack(nil)
end

skynet.start(function()
    for _, space in ipairs { SEATS, NAMES } do
        directory.watch(space, function(entry)
            if offers[entry.key] then
                review(offers[entry.key])
            end
        end)
    end
    skynet.onshutdown(function()
        stopping = true
    end)
    skynet.dispatch("lua", function(_, source, command, ...)
        commands[command](source, ...)
    end)
end)
