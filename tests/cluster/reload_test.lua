local skynet = require "skynet"
local cluster = require "skynet.cluster"
local test = require "skynet.test"
local probe = require "probe"

test.defaults { real_time = true }

test.case("a call to an unlisted node waits for a reload, unless __nowaiting is set", function()
    local _, handle, address = probe.node "store"
    local later = test.async(cluster.call, "later", "@probe", "who")
    local never = test.async(cluster.call, "stroe", "@probe", "who")
    test.logged "to list node stroe; the nearest listed name is store"
    local waiting = cluster.nodes().stroe
    test.eq(waiting.state, "unlisted")
    test.ok(waiting.waiting_bytes > 0)
    test.raises("timed out %(not sent%)", cluster.calltimeout, 1, "stroe", "@probe", "who")

    cluster.reload { later = address }
    test.eq(later:join(), handle)
    test.eq(never.done, false)
    cluster.reload { __nowaiting = true }
    test.raises("on node stroe: .*__nowaiting", never.join, never)
    test.raises("on node another: .*__nowaiting", cluster.call, "another", "@probe", "who")
    test.eq(cluster.call("later", "@probe", "who"), handle)

    cluster.reload { __nowaiting = false }
    local again = test.async(cluster.call, "another", "@probe", "who")
    skynet.yield()
    cluster.reload { another = address }
    test.eq(again:join(), handle)
end)

test.case("marking a node down fails its calls", function()
    local _, handle, address = probe.node "db"
    local held = probe.park("db", "key")
    cluster.reload { db = false }
    test.raises("on node db: .*marked down.*outcome unknown", held.join, held)
    test.raises("on node db: .*marked down.*not sent", cluster.call, "db", "@probe", "who")
    cluster.reload { db = address }
    test.eq(cluster.call("db", "@probe", "who"), handle)
end)

test.case("marking a node down spares its other names, and its own calls", function()
    local db, _, address = probe.node "db"
    local own_address = test.address()
    cluster.reload { alias = address, me = own_address }
    cluster.open "me"
    cluster.call("db", "@probe", "echo")
    local held = probe.park("alias", "key")
    cluster.reload { db = false }
    cluster.send("alias", "@probe", "release", "key")
    test.eq(held:join(), "key")

    cluster.register("hall", test.server {
        leave = function()
            cluster.reload { alias = false }
            return "farewell"
        end,
    })
    db:run(cluster.reload, { hall = own_address })
    test.eq(db:run(cluster.call, "hall", "@hall", "leave"), "farewell")
end)

test.case("a move lets the calls in flight finish", function()
    local old = probe.node "db"
    local held = probe.park("db", "key")
    local _, handle = probe.node "db"
    test.eq(cluster.call("db", "@probe", "who"), handle)
    old:run(skynet.send, ".probe", "lua", "release", "key")
    test.eq(held:join(), "key")
end)

test.case("the next call follows each of many random reloads", { config = { node_timeout = 1.5 } },
    function()
        local _, first, first_address = probe.node "db"
        local _, second, second_address = probe.node "db"
        local targets = {
            { address = first_address, answer = first },
            { address = second_address, answer = second },
            { address = test.address() },
            { address = false },
        }
        local running, ended = true, 0
        local crowd = test.async(function()
            while running do
                pcall(cluster.call, "db", "@probe", "who")
                ended = ended + 1
                skynet.yield()
            end
        end)
        math.randomseed(11)
        for _ = 1, 200 do
            local target = targets[math.random(#targets)]
            cluster.reload { db = target.address }
            local ok, answer = pcall(cluster.call, "db", "@probe", "who")
            test.eq(ok and answer or nil, target.answer, tostring(answer))
        end
        running = false
        crowd:join()
        test.ok(ended > 0)
    end)

test.case("a bad listing is refused whole", function()
    local good = test.address()
    test.raises("node bad: .*port", cluster.reload, { good = good, bad = "somewhere" })
    test.raises("node bad has a number", cluster.reload, { good = good, bad = 7000 })
    test.raises("1 to 256 addresses", cluster.reload, { bad = {} })
    test.raises("twice", cluster.reload, { bad = { good, good } })
    test.raises("must be a string", cluster.reload, { good })
    test.raises("Is it __nowaiting", cluster.reload, { nowaiting = true })
    test.eq(cluster.nodes(), {})
    cluster.reload { __nowating = true }
    test.logged "__nowating is ignored; did you mean __nowaiting"
end)

test.case("the cluster file reads like a config, and again on reload", function()
    local first_address, first = probe.offer(test.node())
    local second_address, second = probe.offer(test.node())
    local file = test.write("nodes.lua", '\xef\xbb\xbf-- costs $5\r\ninclude "more.lua"\r\n'
        .. 'db = host .. ":$DB_PORT"\r\n')
    test.write("more.lua", 'host = "127.0.0.1"\n__nowaiting = true\n')
    local client = test.node {
        config = { cluster = file },
        env = { DB_PORT = first_address:match "%d+$" },
    }
    test.eq(client:run(cluster.call, "db", "@probe", "who"), first)
    test.raises("__nowaiting", client.run, client, cluster.call, "other", "@probe")

    test.write("nodes.lua", "db = = 1")
    test.raises("nodes.lua:1:", client.run, client, cluster.reload)
    test.eq(client:run(cluster.call, "db", "@probe", "who"), first)
    test.write("nodes.lua", ("db = %q"):format(second_address))
    client:run(cluster.reload)
    test.eq(client:run(cluster.call, "db", "@probe", "who"), second)
end)

test.case("a missing cluster file is named", { config = { cluster = "absent.lua" } }, function()
    test.raises("cluster file.*absent.lua", cluster.call, "db", "@probe")
end)
