local group = require "skynet.group"
local skynet = require "skynet"
local test = require "skynet.test"

local function new_member(name)
    local heard = {}
    local member = test.server {
        hear = function(...) heard[#heard + 1] = { ... } end,
        heard = function() return heard end,
        exit = function() skynet.exit() end,
    }
    group.join(name, member)
    return member
end

local function picks(name, count)
    local picked = {}
    for key = 1, count do
        picked[key] = group.pick(name, key)
    end
    return picked
end

test.case("join, leave and members", function()
    test.eq({ group.members "room", group.pick "room", (group.pick("room", 1)) }, { {} })
    group.join "room"
    group.join "room"
    local other = new_member "room"
    new_member "hall"
    test.eq(group.members "room", { skynet.self(), other })
    test.eq({ group.leave "room", (group.leave "room") }, { true, false })
    test.eq(group.members "room", { other })
    skynet.send(other, "lua", "exit")
    test.eventually(function() return #group.members "room" == 0 end, "a member goes when it ends")
end)

test.case("bad arguments are named", function()
    test.raises("1 to 255 bytes", group.join, "")
    test.raises("1 to 255 bytes", group.members, ("x"):rep(256))
    test.raises("%.nobody", group.join, "room", ".nobody")
    test.raises("string expected", group.pick, "room", {})
    group.join("room", skynet.self() + 1000)
    test.eventually(function() return #group.members "room" == 0 end, "no service, no member")
end)

test.case("without a key, members take turns", function()
    local counts = {}
    for _ = 1, 3 do
        counts[new_member "pool"] = 0
    end
    for _ = 1, 30 do
        local member = group.pick "pool"
        counts[member] = counts[member] + 1
    end
    for _, count in pairs(counts) do
        test.eq(count, 10)
    end
end)

test.case("keys spread evenly, and only those move that must", function()
    for _ = 1, 9 do
        new_member "shards"
    end
    local before = picks("shards", 20000)
    local newcomer = new_member "shards"
    local counts = {}
    for key, member in ipairs(picks("shards", 20000)) do
        test.ok(member == before[key] or member == newcomer, "a key stays or goes to the newcomer")
        counts[member] = (counts[member] or 0) + 1
    end
    for _, member in ipairs(group.members "shards") do
        test.ok(math.abs(counts[member] - 2000) < 300, "each has about a tenth")
    end
    group.leave("shards", newcomer)
    test.eq(picks("shards", 20000), before)
    test.eq({ group.pick("shards", "77"), group.pick("shards", 77.0) }, { before[77], before[77] })
end)

test.case("a service may use more groups than it caches", function()
    for i = 1, 600 do
        group.join("room" .. i)
    end
    for i = 1, 600 do
        test.eq(group.pick("room" .. i, "key"), skynet.self())
    end
end)

test.case("nodes agree, a broadcast reaches all, and members go with their node", function()
    local a, b, c = test.mesh(3)
    local members = {}
    for i, node in ipairs { a, b, c } do
        members[i] = node:run(new_member, "all")
    end
    test.eq(a:run(group.members, "all"), members)
    test.eq(b:run(picks, "all", 100), c:run(picks, "all", 100))
    test.raises("another node", a.run, a, group.join, "all", members[2])
    b:run(function()
        test.eq(group.broadcast("all", "lua", "hear", "news", { 1 }), 3)
        for _, member in ipairs(members) do
            test.eq(skynet.call(member, "lua", "heard"), { { "news", { 1 } } })
        end
    end)
    c:kill()
    a:run(function()
        require("skynet.harbor").link(3)
        for _ = 1, 6 do
            test.ok(group.pick "all" ~= members[3], "a node that is down is passed over")
        end
    end)
    test.eventually(function() return #a:run(group.members, "all") == 2 end)
    test.eq(a:run(group.members, "all"), { members[1], members[2] })
end)
