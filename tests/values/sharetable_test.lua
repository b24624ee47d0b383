local skynet = require "skynet"
local sharedata = require "skynet.sharedata"
local sharetable = require "skynet.sharetable"
local test = require "skynet.test"

test.case("tables, text and files load, and a failure loads nothing", function()
    local path = test.write("sizes.lua", "return { 'small', (...) }")
    sharetable.loadfile(path, "large")
    sharetable.loadstring("text", "return { ... }", 1, 2)
    sharetable.loadtable("table", { deep = { 1.0 } })
    test.raises("text must return a table", sharetable.loadstring, "text", "x = 1")
    test.raises("is a userdata", sharetable.loadall, { table = {}, other = { io.stdout } })
    test.eq(sharedata.copy(sharetable.queryall()), {
        [path] = { "small", "large" },
        text = { 1, 2 },
        table = { deep = { 1.0 } },
    })
    test.eq(sharetable.query "unknown", nil)
    test.ok(sharetable.query "text" == sharetable.queryall { "text", "unknown" }.text)
    test.raises("read%-only", table.remove, sharetable.query "text")
end)

test.case("a function with no upvalues is shared, and stays out of messages", function()
    sharetable.loadstring("skill", [[
        return { damage = function(level) return level * 2.5 end, round = math.floor, cost = { 3 } }
    ]])
    local caster = test.server {
        cast = function(level)
            local skill = sharetable.query "skill"
            return skill.round(skill.damage(level)), skill.damage == skill.damage, skill.cost
        end,
    }
    test.eq({ skynet.call(caster, "lua", "cast", 3) }, { 7, true, { 3 } })
    test.raises("holds a function", skynet.packstring, sharetable.query "skill")
    test.raises("holds a function", sharedata.freeze, sharetable.query "skill")
    test.raises("field f is a function with the upvalue '_ENV'",
        sharetable.loadstring, "global", "return { f = function() return math.pi end }")
end)

test.case("held tables of every version change at update and no sooner", function()
    local held = {}
    for version = 1, 3 do
        sharetable.loadtable("rules", { limits = { version }, [version] = { "only here" } })
        held[version] = sharetable.query("rules").limits
    end
    local vanishing = sharetable.query("rules")[3]
    for version = 4, 5 do
        sharetable.loadtable("rules", { limits = { version } })
        skynet.yield()
        test.eq(held[3][1], version - 1)
        sharetable.update("rules", "unknown")
        collectgarbage()
        test.eq({ held[1][1], held[2][1], held[3][1] }, { version, version, version })
    end
    test.eq(vanishing[1], "only here")
end)

test.case("1,000 updates leave one version", function()
    sharetable.loadtable("rules", { limits = { 1000 } })
    local limits, one_version = sharetable.query("rules").limits, sharedata.memory()
    for version = 1001, 2000 do
        sharetable.loadtable("rules", { limits = { version } })
        sharetable.update "rules"
    end
    test.eq({ limits[1], sharedata.memory() }, { 2000, one_version })
end)

test.case("names that load together are seen together", function()
    sharetable.loadall { left = { 0 }, right = { 0 } }
    local left, right = sharetable.query "left", sharetable.query "right"
    test.spawn(function()
        skynet.fork(function()
            for version = 1, 3000 do
                sharetable.loadall { left = { version }, right = { version } }
            end
        end)
    end)
    repeat
        skynet.yield()
        sharetable.update("left", "right")
        test.eq(left[1], right[1])
    until left[1] == 3000
end)
