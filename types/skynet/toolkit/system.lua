---@meta skynet.toolkit.system
--- What commands and tests need of the system. These block the worker, and raise when they fail.
---@class skynet.toolkit.system
---@field executable string the path of the running program
---@field cpus integer
---@field on_terminal boolean whether stdout is one
local system = {}

---@param path string
---@return "file"|"folder"|nil kind
---@return boolean? executable
function system.kind(path) end

---@param folder string
---@return string[] names sorted
function system.list(folder) end

--- One level; it may exist already.
---@param path string
function system.make_folder(path) end

---@param prefix string
---@return string path
function system.make_unique_folder(prefix) end

---@param path string
---@return boolean removed
function system.remove_tree(path) end

---@param path string
---@return string
function system.absolute(path) end

---@return table<string, string>
function system.environment() end

--- A loopback TCP port that no other process is given while this one lives.
---@return integer
function system.reserve_port() end

---@return string digits 64 of them
function system.random_hex() end

---@return number seconds real and monotonic
function system.clock() end

--- Turns virtual time off.
function system.use_real_time() end

--- Waits until the lines logged so far are written.
function system.drain_log() end

---@param folder string in the source tree, with its last slash
---@return table<string, string> contents by the rest of the path
function system.built_in_files(folder) end

---@param name string of a module
---@return boolean is_one_of_ours_in_c
function system.is_built_in_library(name) end

--- Has the terminal give each key at once and show none, until `exit` or a signal.
---@return boolean is_terminal
function system.read_keys_singly() end

--- Has SIGINT, SIGTERM and SIGHUP end the process at once, as they do any command.
function system.end_on_signals() end

--- Has the node end with this status. Returns at once.
---@param status integer
function system.exit(status) end

return system
