-- Runs the executable as a user does.
local test = require "skynet.test"

local cli = {}

-- Returns the output and the status.
function cli.run(...)
    return test.execute { test.executable, ... }
end

function cli.start(...)
    return test.process { test.executable, ... }
end

-- A config whose start service runs `body`, which is Lua source, and then ends the node.
function cli.program(config, body, name)
    name = name or "node"
    test.write(name .. "_main.lua", ([[
        local skynet = require "skynet"
        require "skynet.manager"
        skynet.start(function() %s skynet.abort() end)
    ]]):format(body or ""))
    return test.write(name .. ".conf", ('%s\nstart = "%s_main"\n'):format(config, name))
end

-- Checks that a node with this config ends with status 1 and one line, and returns the line.
function cli.refusal(config, ...)
    cli.program(config)
    local output, status, errors = test.execute { split = true, test.executable, "node.conf", ... }
    test.eq(status, 1, output .. errors)
    return test.match(errors, "^skyharbor: ([^\n]*)\n$")
end

function cli.count(text, pattern)
    return select(2, text:gsub(pattern, ""))
end

return cli
