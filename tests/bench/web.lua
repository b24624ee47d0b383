-- Client and server share one service, so each figure is the cost of both sides.
local bench = require "bench"
local httpc = require "http.httpc"
local web = require "tests.web.lib.web"
local websocket = require "http.websocket"

for name, size in pairs { http_small = 5, http_1m = 1 << 20 } do
    bench.case(name, "requests/s", function()
        local body = ("x"):rep(size)
        local host = web.serve(function() return 200, body end)
        return bench.rate(4, function()
            assert(#select(2, httpc.get(host, "/")) == size)
            return 1
        end)
    end)
end

bench.case("websocket_echo", "messages/s", function()
    local port = web.listen(function(id) websocket.accept(id, { message = websocket.write }) end)
    local id = websocket.connect("ws://127.0.0.1:" .. port)
    return bench.rate(1, function()
        for _ = 1, 100 do websocket.write(id, "hello") end
        for _ = 1, 100 do assert(websocket.read(id) == "hello") end
        return 100
    end)
end)
