local skynet = require "skynet.manager"
local test = require "skynet.test"
local kit = require "kit"

kit.case("watch reports an end once, also one that is past", function()
    local heard, record = kit.journal()
    local function note(address, cause) record { address, cause:match "killed" or cause:match "no such" } end
    local watched, unwatched = kit.probe(), kit.probe()
    skynet.watch(watched, note)
    test.ok(skynet.cancel(skynet.watch(unwatched, note)))
    test.ok(kit.alive(watched))
    skynet.kill(watched)
    skynet.kill(unwatched)
    test.eventually(function() return heard[1] end)
    skynet.watch(watched, note)
    kit.settle()
    test.eq(heard, { { watched, "killed" }, { watched, "no such" } })
end)

-- Each watch that the service still kept would come as an error at its end.
local function expect_cancelled_watches_to_go(watched)
    local heard
    for _ = 1, 100 do
        skynet.cancel(skynet.watch(watched, error))
    end
    skynet.watch(watched, function() heard = true end)
    local before = skynet.stat "message"
    test.raises("exited", skynet.call, watched, "lua", "exit")
    while not heard do
        skynet.sleep(5)
    end
    kit.settle()
    test.ok(skynet.stat "message" - before < 100)
end

kit.case("the watched service forgets a watch that is cancelled", function()
    expect_cancelled_watches_to_go(kit.probe())
end)

test.case("and so does one on another node", function()
    local a, b = test.mesh(2)
    a:run(expect_cancelled_watches_to_go, b:run(kit.probe))
end)

kit.case("supervise restarts with a growing delay, up to its limit", function()
    local starts, record = kit.journal()
    local cause
    local first, supervisor = skynet.supervise {
        "probe", restarts = 3, backoff = 100,
        on_start = function(handle)
            record(skynet.now())
            skynet.send(handle, "lua", "exit")
        end,
        on_give_up = function(why) cause = why end,
    }
    test.ok(first)
    skynet.sleep(1000)
    test.match(test.eventually(function() return cause end), "exited")
    test.eq({ #starts, supervisor.restarts, supervisor.stopped }, { 4, 3, true })
    test.ok(starts[2] - starts[1] >= 100 and starts[4] - starts[3] >= 400)
    test.raises("no service", skynet.supervise, "absent")
end)

kit.case("a stopped supervisor leaves its service alone", function()
    local handle, supervisor = skynet.supervise "probe"
    skynet.kill(handle)
    local second = test.eventually(function() return supervisor.handle ~= handle and supervisor.handle end)
    supervisor:stop()
    skynet.kill(second)
    skynet.sleep(1000)
    test.eq(supervisor.restarts, 1)
end)

kit.case("a unique service that has ended or failed can be started again", function()
    local first = skynet.uniqueservice "probe"
    skynet.kill(first)
    test.ok(kit.alive(skynet.uniqueservice "probe"))
    test.raises("no service 'late'", skynet.uniqueservice, "late")
    test.service("late", function() skynet.start(function() end) end)
    test.ok(kit.alive(skynet.uniqueservice "late"))
end)

kit.case("a unique service that is still winding up is not given out", { real_time = true }, function()
    test.service("lingerer", function()
        _G.kept = setmetatable({}, { __gc = function() kit.burn(0.05) end })
        kit.serve { exit = skynet.exit }
    end)
    for _, arguments in ipairs { { "lingerer" }, { true, "lingerer" } } do
        test.raises("exited", skynet.call, skynet.uniqueservice(table.unpack(arguments)), "lua", "exit")
        test.ok(kit.alive(skynet.uniqueservice(table.unpack(arguments))))
    end
end)

kit.case("the launcher lists, measures and kills", function()
    local probe = skynet.call(".launcher", "lua", "LAUNCH", "snlua", "probe", "word")
    local address = skynet.address(probe)
    test.eq(skynet.call(".launcher", "lua", "LIST")[address], "snlua probe word")
    test.match(skynet.call(".launcher", "lua", "GC")[address], "^[%d.]+ Kb %(snlua probe word%)$")
    test.eq(skynet.call(".launcher", "lua", "STAT", 100000)[address].mqlen, 0)
    test.ok(require("skynet.memory").info()[probe] > 0)
    test.eq(skynet.call(".launcher", "lua", "KILL", address), { [address] = "snlua probe word" })
    test.eq(skynet.call(".launcher", "lua", "LIST")[address], nil)
end)

kit.case("injected code reaches the tables of dispatch functions", function()
    local source = "print(type(_P.lua.commands.echo), ...)"
    test.eq({ skynet.call(kit.probe(), "debug", "RUN", source, nil, 7) }, { true, "function\t7" })
end)

local function hook(name, seconds)
    test.spawn(function()
        skynet.onshutdown(function() skynet.error("hook", name, "second") end)
        skynet.onshutdown(function()
            skynet.sleep(seconds * 100)
            skynet.error("hook", name, "first")
            error "this stops nothing"
        end)
    end)
end

for _, signal in ipairs { "TERM", "INT" } do
    test.case("SIG" .. signal .. " runs hooks newest first and exits with 0", function()
        local node = test.node()
        node:run(function()
            hook("old", 0)
            hook("new", 0.02)
        end)
        node:signal(signal)
        test.eq(node:wait(), 0)
        test.match(node:output(), "hook new first.*hook new second.*hook old first.*hook old second")
    end)
end

test.case("shutdown_timeout bounds the hooks", function()
    local node = test.node { config = { shutdown_timeout = 0.2 } }
    node:run(hook, "slow", 1000)
    test.eq(node:stop(), 0)
    test.contains(node:output(), "shutdown_timeout has passed")
end)

test.case("a second signal forces the exit", function()
    local node = test.node { config = { shutdown_timeout = 1000 } }
    node:run(hook, "slow", 1000)
    node:signal "TERM"
    node:logged "stopping on SIGTERM"
    test.eventually(function()
        node:signal "TERM"
        return node.status
    end)
    test.eq(node:wait(), 143)
end)

for ending, status in pairs { ["require('skynet.manager').abort()"] = 0, ["os.exit(3)"] = 3 } do
    test.case(ending .. " flushes the log and open files", function()
        local node = test.node()
        node:run(function()
            skynet.timeout(1, function()
                _G.file = io.open("notes", "w"):write "buffered"
                skynet.error "last words"
                load(ending)()
            end)
        end)
        test.eq(node:wait(), status)
        test.contains(node:output(), "last words")
        test.eq(test.read(node.folder .. "/notes"), "buffered")
    end)
end

test.case("a start service that is missing or fails ends the node with one line first", function()
    local folder = test.folder()
    test.write(folder .. "/broken.lua", 'require("skynet").start(function() error "no database" end)')
    for start, cause in pairs { absent = "no service 'absent'", broken = "broken.lua:1: no database" } do
        test.write(folder .. "/config", ("start = %q"):format(start))
        local _, status, errors = test.execute { test.executable, folder .. "/config", split = true }
        test.eq(status, 1)
        test.match(errors, "^skyharbor: cannot start " .. start .. ": [^\n]*" .. cause .. "[^\n]*\n$")
    end
end)
