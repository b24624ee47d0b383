--- Write a small working project.
---
--- Usage: skyharbor new FOLDER
---        skyharbor new --api FOLDER
---
--- The project has a config, two services, a test, and settings for editors and luacheck. Its .api/
--- holds the API for lua-language-server. --api writes only that, as after an upgrade.
local arguments = require "skynet.toolkit.arguments"
local files = require "skynet.toolkit.files"
local system = require "skynet.toolkit.system"

local TEMPLATE = "lualib/skynet/command/new/"

local function write_api(folder)
    -- A module that is written in Lua describes itself. A stub describes the others.
    for _, source in ipairs { "lualib/", "types/" } do
        for path, text in pairs(system.built_in_files(source)) do
            if path:find "%.lua$" and not path:find "^skynet/command/" then
                files.write(folder .. "/" .. path, text)
            end
        end
    end
end

local function write_project(folder)
    local template = system.built_in_files(TEMPLATE)
    for path in pairs(template) do
        if system.kind(folder .. "/" .. path) then
            error(("%s/%s exists already, so nothing was written"):format(folder, path), 0)
        end
    end
    for path, text in pairs(template) do
        files.write(folder .. "/" .. path, text)
    end
    write_api(folder .. "/.api")
    local word = folder:find "[^%w/._-]" and "'" .. folder:gsub("'", "'\\''") .. "'" or folder
    io.write(("Wrote %s. Next:\n  cd %s\n  skyharbor node.conf\n  skyharbor test\n"):format(
        folder, word))
end

return function(words)
    local options = arguments.parse(words, { api = "flag" })
    local folder = options[1]
    if #options ~= 1 or folder == "" then
        error(arguments.MISUSE)
    end
    local ok, problem = pcall(options.api and write_api or write_project, folder)
    if not ok then
        arguments.refuse("%s", tostring(problem):gsub("^skyharbor:%S+ ", ""))
    end
end
