-- Runs the operator's commands against a case's nodes.
local test = require "skynet.test"

local operator = {}

-- Gives the output, with that of stderr, and the status.
function operator.try(node, command, ...)
    return test.execute { test.executable, command, "--pid", tostring(node.pid), ... }
end

function operator.run(...)
    local output, status = operator.try(...)
    test.eq(status, 0, output)
    return output
end

function operator.json(node, command, ...)
    local found, cjson = pcall(require, "cjson")
    if not found then test.skip "lua-cjson is not installed for this Lua" end
    return cjson.decode((operator.run(node, command, "--json", ...)))
end

-- Waits until each node can be asked from the first.
function operator.await(...)
    local nodes = { ... }
    test.eventually(function()
        return #operator.json(nodes[1], "nodes") == #nodes
    end)
    return ...
end

return operator
