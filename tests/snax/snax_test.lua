local skynet = require "skynet"
local snax = require "skynet.snax"
local test = require "skynet.test"

test.case("a service runs init, accept, response and exit", function()
    local notes = {}
    local witness = test.mock(".witness", { note = function(...) notes[#notes + 1] = { ... } end })
    local counter = snax.newservice("counter", 10, witness)
    test.eq({ counter.post.add(5) }, {})
    test.eq(table.pack(counter.req.get(nil, "x")), { 15, nil, "x", n = 3 })
    test.eq({ counter.req.name() }, { "counter", counter.handle })
    test.ok(snax.bind(counter.handle, "counter") == counter)
    test.raises("failing on request", counter.req.fail)
    test.raises("has no response.add", function() counter.req.add(1) end)
    test.eq(snax.profile_info(counter).get.count, 1)
    snax.kill(counter, "bye")
    test.raises(counter.req.get)
    snax.newservice("counter", 1, witness).post.quit()
    test.eventually(function() return notes[2] end)
    test.eq(notes, { { "bye", 15 }, { "by itself", 1 } })
end)

test.case("a service that cannot start says why, and is not left behind", function()
    test.raises("no snax service absent", snax.newservice, "absent")
    test.raises("init was asked to fail", snax.newservice, "counter", "fail")
    test.eventually(function()
        for _, line in pairs(skynet.call(".launcher", "lua", "LIST")) do
            assert(not line:find "snaxd")
        end
        return true
    end)
end)

test.case("a unique service has run init, with typed values, before a query returns", function()
    local query = test.async(function() return snax.queryservice("counter").req.get() end)
    local counter = snax.uniqueservice("counter", { 3.5 })
    test.eq(query:join(), { 3.5 })
    test.eq(snax.uniqueservice("counter", 4).handle, counter.handle)
end)

test.case("a global service is one for the mesh", function()
    local a, b = test.mesh(2)
    a:run(function() snax.globalservice("counter", 1) end)
    test.eq(b:run(function()
        snax.globalservice("counter", 100).post.add(2)
        return snax.queryglobal("counter").req.get()
    end), 3)
end)

test.case("a hotfix keeps locals, again and again", function()
    local counter = snax.newservice("counter", 3)
    for factor = 2, 3 do
        local before = counter.req.get()
        test.eq(snax.hotfix(counter, ([[
            local total
            local function times(n, by) return by == 0 and 0 or n + times(n, by - 1) end
            function accept.add(n) total = times(total, n * %d) end
            function hotfix(extra)
                total, PATCHED = total + extra, (PATCHED or 1) + 1
                return PATCHED
            end
        ]]):format(factor), 4), factor)
        counter.post.add(10)
        test.eq(counter.req.get(), (before + 4) * 10 * factor)
    end
end)

test.case("a refused hotfix changes nothing", function()
    local counter = snax.newservice("counter", 3)
    local change = "function response.get() return 0 end "
    test.raises("no response.new", snax.hotfix, counter, change .. "function response.new() end")
    test.raises("patch:1:", snax.hotfix, counter, change .. "syntax error")
    test.raises("as it loads", snax.hotfix, counter, change .. "error 'as it loads'")
    snax.hotfix(counter, "local total = 0 function accept.add() total = 1 end")
    test.raises("several locals named total", snax.hotfix, counter,
        "local total function response.get() return total end")
    test.eq(counter.req.get(), 3)
end)

test.case("pooled services keep their state apart", { config = { pooled = "snaxd" } }, function()
    local first, second = snax.newservice("counter", 1), snax.newservice("counter", 2)
    snax.hotfix(first, "local total function response.get() return -total end")
    test.eq({ first.req.get(), second.req.get() }, { -1, 2 })
end)
