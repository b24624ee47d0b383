--- The command line's help. A command's file opens with its own, as a comment whose first line is
--- the summary and whose second paragraph is the usage.
local system = require "skynet.toolkit.system"

local help = {}

local OVERVIEW = [[
Usage: skyharbor CONFIG [key=value...]   Run a node.
       skyharbor COMMAND [ARGUMENT...]
       skyharbor [COMMAND] --help
       skyharbor --version

Commands:
]]
local FOR_OPERATORS = [[

  -c CONFIG, --pid PID   Choose among the nodes on this machine.
  -n, --node NODE        Ask one node of the mesh alone.
  --json                 Print JSON.
]]

local sources = system.built_in_files "lualib/skynet/command/"

---@param name string
---@return string? text nil when there is no such command
function help.of(name)
    local source = not name:find "/" and sources[name .. ".lua"]
    if source then
        local text = ("\n" .. source):match "^(.-\n)[^-]":gsub("\n%-%-%- ?", "\n"):sub(2)
        return text .. (source:find "skynet.operate.client" and FOR_OPERATORS or "")
    end
end

---@param name string
---@return string
function help.usage(name)
    return assert(help.of(name)):match "\n(Usage: .-\n)\n"
end

---@return string
function help.overview()
    local lines = {}
    for path, source in pairs(sources) do
        local name = path:match "^([^/]*)%.lua$"
        lines[#lines + 1] = name and ("  %-10s%s"):format(name, source:match "^%-%-%- (.-\n)")
    end
    table.sort(lines)
    return OVERVIEW .. table.concat(lines)
end

return help
