local bench = require "bench"
local functions = require "functions"
local network = require "network"
local test = require "skynet.test"
local web = require "tests.web.lib.web"

for _, name in ipairs(network.names) do
    bench.case(name, network.workloads[name][1], function()
        web.certificate("server", "IP:127.0.0.1")
        local chain = test.write("server.pem", test.read "server.pem")
        local key = test.write("server.key", test.read "server.key")
        local options = bench.options { certfile = chain, keyfile = key, tls_ca_file = chain }
        local port, seconds = test.port(), bench.seconds
        test.node(options):run(function()
            require("skynet").call(test.server {
                serve = function() network.workloads[name][2](port) end,
            }, "lua", "serve")
        end)
        return test.node(options):run(function()
            network.seconds = seconds
            return network.workloads[name][3](port)
        end)
    end)
end

test.case("functions", { real_time = true, timeout = 60 + 5 * bench.seconds }, function()
    functions(bench.seconds / 20, function(name, ns)
        test.note(("%-24s %12.0f ns"):format(name, ns))
    end)
end)
