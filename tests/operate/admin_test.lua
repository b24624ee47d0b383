local skynet = require "skynet"
local test = require "skynet.test"
local operator = require "operator"

local TOKEN = "a-token-of-some-length"
local ODD_NAME = '<b>"odd\\'

local function get(address, path, ...)
    local output = test.execute { "curl", "-si", "--noproxy", "*", "http://" .. address .. path, ... }
    return tonumber(output:match "^HTTP/1.1 (%d+)"), output:match "\r\n\r\n(.*)"
end

local function mesh_with_admin()
    local address = test.address()
    local a, b = operator.await(test.mesh(2, { config = function(number)
        return { admin = number == 1 and address or nil }
    end }))
    a:run(function()
        test.service(ODD_NAME, function()
            skynet.start(function()
                skynet.fork(function()
                    while true do
                        skynet.sleep(0.1)
                    end
                end)
            end)
        end)
        skynet.newservice(ODD_NAME)
    end)
    return address, a, b
end

test.case("metrics name services and links, and pass promtool", function()
    local address, a = mesh_with_admin()
    a:run(function()
        skynet.send(skynet.newservice "troubled", "debug", "EXIT")
    end)
    local text = test.eventually(function()
        local body = select(2, get(address, "/metrics"))
        return body:find '\nskyharbor_services_ended_total{service="troubled"} 1\n' and body
    end)
    test.contains(text, '\nskyharbor_services{service="<b>\\"odd\\\\"} 1\n')
    test.contains(text, '\nskyharbor_link_up{kind="harbor",peer="2"} 1\n')
    test.eq({ get(address, "/healthz"), (get(address, "/readyz")), (get(address, "/absent")) }, { 200, 200, 404 })
    test.eq({ get(address, "/healthz", "--head") }, { 200, "" })
    test.eq(get(address, "/metrics", "-X", "POST"), 405)
    test.eq(get(address, "/metrics", "-H", "Host: rebound.example"), 403)
    if not test.which "promtool" then
        test.skip "promtool is not installed"
    end
    test.eq({ test.execute { "promtool", "check", "metrics", input = text } }, { "", 0 })
end)

test.case("a node that waits for its master is alive but not ready", function()
    local address = test.address()
    local _, late = test.mesh(2, { late = true, config = { admin = address } })
    late:launch()
    test.eventually(function() return get(address, "/healthz") == 200 end)
    test.eq(get(address, "/readyz"), 503)
end)

test.case("a port that is taken stops the node, which names the key", function()
    local address = test.address()
    test.node { config = { admin = address } }
    local output, status = test.execute { test.executable, (test.write("second.conf", ("admin = %q"):format(address))) }
    test.contains(output, "admin: cannot listen on " .. address)
    test.eq(status, 1)
end)

test.case("off loopback it needs a token, which programs cannot read", function()
    local config = test.write("open.conf", ('admin = "0.0.0.0:%d"'):format(test.port()))
    local output, status = test.execute { test.executable, config }
    test.contains(output, "set admin_token too")
    test.eq(status, 1)

    local address = test.address()
    local node = test.node { config = { admin = address, admin_token = TOKEN } }
    test.eq({ get(address, "/state"), (get(address, "/metrics", "-H", "Authorization: Bearer wrong")) }, { 401, 401 })
    test.eq(get(address, "/state", "-H", "Authorization: Bearer " .. TOKEN), 200)
    test.eq(node:run(function() return skynet.getenv "admin_token" end), nil)
end)

test.case("the page draws the mesh in a browser, and shows names as text", function()
    local chromium = test.which "chromium" or test.skip "chromium is not installed"
    local address = mesh_with_admin()
    local command = {
        chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
        "--disable-component-update", "--disable-sync", "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" .. test.folder(),
        "--virtual-time-budget=1500", "--dump-dom", "http://" .. address .. "/", split = true,
    }
    if test.execute { "id", "-u" } == "0\n" then
        table.insert(command, 2, "--no-sandbox")
    end
    local page = test.execute(command)
    test.contains(page, "2 of 2 nodes answer")
    test.contains(page, '<td>&lt;b&gt;"odd\\</td>')
    test.eq(select(2, page:gsub("<circle", "")), 2)
end)
