--- Find mistakes in configs and their Lua files, without starting anything.
---
--- Usage: skyharbor check CONFIG... [key=value...]
---        skyharbor check --reference
---
--- Run it in the folder that the nodes will run in. It finds bad values, misspelt keys, missing
--- services and syntax errors, and between the configs, clashing ids and ports and secrets that
--- differ. The exit status is 1 after an error, and 0 after warnings alone.
--- --reference prints a config that describes every key.
local arguments = require "skynet.toolkit.arguments"
local check_neighbours = require "skynet.command.check.neighbours"
local check_sources = require "skynet.command.check.sources"
local inspect = require "skynet.toolkit.inspect"

local EXAMPLES = {
    text = '"..."', integer = "N", boolean = "BOOLEAN", seconds = "SECONDS", bytes = '"SIZE"',
    address = '"HOST:PORT"',
}
local WIDTH = 100

local function wrapped_comment(text)
    local lines = { "--" }
    for word in text:gmatch "%S+" do
        if #lines[#lines] + 1 + #word > WIDTH then
            lines[#lines + 1] = "--"
        end
        lines[#lines] = lines[#lines] .. " " .. word
    end
    return table.concat(lines, "\n")
end

local function print_reference()
    local keys = inspect.keys()
    table.sort(keys, function(a, b) return a.name < b.name end)
    io.write("-- Every key that the runtime reads, with its default where it has a fixed one.\n",
        "-- `skyharbor check --reference` prints this. Other keys are the program's own.\n")
    for _, key in ipairs(keys) do
        local value = key.default or EXAMPLES[key.kind]
        if key.default and not tonumber(value) and key.kind ~= "boolean" then
            value = ("%q"):format(value)
        end
        io.write("\n", wrapped_comment(key.help:gsub("%.?$", ".", 1)), "\n",
            ("-- %s = %s\n"):format(key.name, value))
    end
end

local function counted(count, noun)
    return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

return function(words)
    local paths = arguments.parse(words, { reference = "flag", settings = true })
    if paths.reference then
        return print_reference()
    elseif #paths == 0 then
        error(arguments.MISUSE)
    end

    local counts, said, configs = { error = 0, warning = 0 }, {}, {}
    local function report(level, format, ...)
        local text = format:format(...):gsub("%c", " ")
        if not said[text] then
            said[text], counts[level] = true, counts[level] + 1
            io.write(level, ": ", text, "\n")
        end
    end

    for i, path in ipairs(paths) do
        configs[i] = inspect.config(path, table.unpack(paths.settings))
        for _, problem in ipairs(configs[i].problems) do
            report(problem.level, "%s", problem.text)
        end
    end
    check_sources(configs, report)
    check_neighbours(configs, report)
    io.write(("%s checked: %s, %s\n"):format(counted(#paths, "config"),
        counted(counts.error, "error"), counted(counts.warning, "warning")))
    return counts.error > 0 and 1 or 0
end
