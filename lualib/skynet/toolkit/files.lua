--- Whole files and folders, for commands and tests.
local system = require "skynet.toolkit.system"

local files = {}

---@param path string
---@return string folder "." for a bare name
function files.folder_of(path)
    return path:match "^(.+)/" or path:match "^/" or "."
end

---@param path string
---@param folder string what a relative path starts from
---@return string
function files.resolve(path, folder)
    return path:find "^/" and path or folder .. "/" .. path
end

--- Makes a folder and those above it.
---@param path string
function files.make_folders(path)
    if not system.kind(path) then
        files.make_folders(files.folder_of(path))
        system.make_folder(path)
    end
end

---@param path string
---@return string? text nil when there is no such file
function files.read(path)
    local file <close> = io.open(path, "rb")
    return file and file:read "a"
end

--- As Lua reads a file: without a byte order mark, or a first line that starts with "#".
---@param path string
---@return string? text
function files.read_source(path)
    local text = files.read(path)
    return text and (text:gsub("^\xef\xbb\xbf", ""):gsub("^#[^\n]*", ""))
end

--- Makes the folders that it needs.
---@param path string
---@param text string
---@return string path made absolute
function files.write(path, text)
    files.make_folders(files.folder_of(path))
    local file = assert(io.open(path, "wb"))
    assert(file:write(text))
    assert(file:close())
    return system.absolute(path)
end

return files
