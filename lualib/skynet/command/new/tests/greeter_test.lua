local skynet = require "skynet"
local test = require "skynet.test"

test.case("a visitor is remembered for an hour", { config = { greeting = "Hi" } }, function()
    local greeter = skynet.newservice "greeter"
    test.eq(skynet.call(greeter, "lua", "greet", "Ada"), "Hi, Ada!")
    test.eq(skynet.call(greeter, "lua", "greet", "Ada"), "Welcome back, Ada.")
    skynet.sleep(61 * 60 * 100) -- virtual time, so this takes none
    test.eq(skynet.call(greeter, "lua", "greet", "Ada"), "Hi, Ada!")
end)
