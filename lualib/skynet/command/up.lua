--- Run several nodes, with their output merged and labelled.
---
--- Usage: skyharbor up CONFIG... [key=value...]
---
--- Ctrl-C stops them all in order, and a second one kills them. A node that exits with an error
--- stops the rest too. One that ends cleanly or is killed does not, so faults can be tried out.
local arguments = require "skynet.toolkit.arguments"
local Event = require "skynet.toolkit.event"
local inspect = require "skynet.toolkit.inspect"
local process = require "skynet.toolkit.process"
local system = require "skynet.toolkit.system"

local COLOURS = { 36, 33, 35, 32, 34 }
-- `timeout` and `make` pass on a signal that the whole process group has had already.
local ECHO_SECONDS = 0.5
local LONGEST_LINE = 1 << 20

local nodes = {}
local stopping = Event.new()
local status = 0
local interrupted_at

--- File names without their extension, or whole paths where those would not tell nodes apart.
local function labels_for(paths)
    local labels, seen, width = {}, {}, 0
    for i, path in ipairs(paths) do
        labels[i] = path:match "[^/]*$":gsub("%.conf$", ""):gsub("%.lua$", "")
        if seen[labels[i]] then
            labels = table.move(paths, 1, #paths, 1, {})
            break
        end
        seen[labels[i]] = true
    end
    for _, label in ipairs(labels) do
        width = math.max(width, #label)
    end
    for i, label in ipairs(labels) do
        labels[i] = label .. (" "):rep(width - #label) .. " | "
        if system.on_terminal and not os.getenv "NO_COLOR" then
            labels[i] = ("\27[%dm%s\27[0m"):format(COLOURS[(i - 1) % #COLOURS + 1], labels[i])
        end
    end
    return labels
end

local function show(node, bytes)
    local text, at = node.unfinished .. bytes, 1
    if #text > LONGEST_LINE and text:sub(-1) ~= "\n" then
        text = text .. "\n"
    end
    for after in text:gmatch "\n()" do
        io.write(node.label, text:sub(at, after - 1))
        at = after
    end
    node.unfinished = text:sub(at)
    if not io.flush() then
        stopping:finish()
    end
end

local function ended(node, node_status)
    local killed = node_status > 128
    show(node, node.unfinished == "" and "" or "\n")
    show(node, (killed and "killed by signal %d\n" or "exited with status %d\n"):format(
        killed and node_status - 128 or node_status))
    -- One that had not got as far as handling signals is not at fault.
    if status == 0 and not (stopping.done and killed) then
        status = node_status
    end
    local any_left = false
    for _, other in ipairs(nodes) do
        any_left = any_left or not other.process.status
    end
    if not any_left or node_status ~= 0 and not killed then
        stopping:finish()
    end
end

local function start(config, label, settings)
    local node = { label = label, unfinished = "" }
    node.holds_directory = config.values.standalone ~= nil
    -- A bare name could be taken for a command.
    local path = config.path:find "/" and config.path or "./" .. config.path
    node.process = process.spawn({ system.executable, path, "daemon=", table.unpack(settings) }, {
        orphan_signal = "TERM",
        on_data = function(bytes) show(node, bytes) end,
        on_exit = function(node_status) ended(node, node_status) end,
    })
    nodes[#nodes + 1] = node
    show(node, ("started as process %d\n"):format(node.process.pid))
end

local function interrupted()
    interrupted_at = interrupted_at or system.clock()
    for _, node in ipairs(system.clock() - interrupted_at > ECHO_SECONDS and nodes or {}) do
        node.process:signal "KILL"
    end
    stopping:finish()
end

--- The directory goes last, so that the others can tell it that they leave.
---@async
local function stop_all()
    for _, holders in ipairs { false, true } do
        local wave = {}
        for _, node in ipairs(nodes) do
            if node.holds_directory == holders then
                node.process:signal "TERM"
                wave[#wave + 1] = node.process
            end
        end
        for _, child in ipairs(wave) do
            child.ended:wait()
        end
    end
end

---@async
return function(words)
    local paths, configs = arguments.parse(words, { settings = true }), {}
    if #paths == 0 then
        error(arguments.MISUSE)
    end
    for i, path in ipairs(paths) do
        configs[i] = inspect.config(path, table.unpack(paths.settings))
        if not configs[i].good then
            arguments.fail("%s", configs[i].problems[1].text)
        end
    end
    process.trap_signals(interrupted)
    for i, label in ipairs(labels_for(paths)) do
        start(configs[i], label, paths.settings)
    end
    stopping:wait()
    stop_all()
    return status
end
