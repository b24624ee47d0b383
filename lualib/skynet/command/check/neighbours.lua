--- Checks configs against each other: ids, ports, files and secrets.
local inspect = require "skynet.toolkit.inspect"

local LISTENING_KEYS = { "address", "standalone", "admin" }
local EXCLUSIVE_PATH_KEYS = { "daemon", "datadir" }
local ANY_HOST = { ["0.0.0.0"] = true, ["[::]"] = true }
local LOOPBACK = "127.0.0.1"

local function split(address)
    local host, port = (address or ""):match "^(.+):(%d+)$"
    return host == "localhost" and LOOPBACK or host, tonumber(port)
end

--- Where its directory is, which is what makes nodes one mesh. Nil for a lone node.
local function mesh_of(config)
    local values = config.values
    if values.harbor and tonumber(values.harbor) ~= 0 then
        local host, port = split(values.master or values.standalone)
        return values.directory or host and ("%s:%d"):format(host, port)
    end
end

--- A node's address says which machine it is for. Without one, it is taken to be for this one.
local function machine_of(config)
    local host = mesh_of(config) and split(config.values.advertise or config.values.address)
    local is_this = not host or ANY_HOST[host] or host:find "^127%." or host == "[::1]"
    return is_this and LOOPBACK or host
end

local function listeners_of(config)
    local listeners = {}
    for _, key in ipairs(LISTENING_KEYS) do
        local host, port = split(config.values[key])
        if port and port ~= 0 and (key == "admin" or mesh_of(config)) then
            listeners[#listeners + 1] = { key = key, host = host, port = port, config = config }
        end
    end
    return listeners
end

local function check_ports(configs, report)
    local by_port = {}
    for _, config in ipairs(configs) do
        for _, this in ipairs(listeners_of(config)) do
            local place = ("%s %d"):format(machine_of(config), this.port)
            by_port[place] = by_port[place] or {}
            for _, other in ipairs(by_port[place]) do
                if this.host == other.host or ANY_HOST[this.host] or ANY_HOST[other.host] then
                    report("error", "%s: %s listens on port %d, and so does %s of %s",
                        config.path, this.key, this.port, other.key, other.config.path)
                end
            end
            table.insert(by_port[place], this)
        end
    end
end

--- The secrets that it accepts, of which the first is the one that it shows. Nil when unknown.
local function secrets_of(config, report)
    local values = config.values
    local home = os.getenv "XDG_CONFIG_HOME" or (os.getenv "HOME" or "") .. "/.config"
    local path = values.secret_file or home .. "/skyharbor/secret"
    local secrets, problem = inspect.secrets(values.secret, path)
    if not secrets and not values.secret and values.secret_file then
        report("error", "%s: secret_file: %s", config.origins.secret_file, problem)
    elseif not secrets and not values.secret then
        secrets = { "the one that the first node will make" }
    end
    return secrets
end

local function accepts(secrets, shown)
    for _, secret in ipairs(secrets) do
        if secret == shown then
            return true
        end
    end
    return false
end

local function secret_source(config)
    local values = config.values
    return values.secret and "`secret`" or values.secret_file or "the default secret file"
end

local function check_pair(earlier, config, secrets, report)
    local a, b = earlier.values, config.values
    local same_mesh = mesh_of(config) and mesh_of(config) == mesh_of(earlier)
    if same_mesh and tonumber(b.harbor) and tonumber(a.harbor) == tonumber(b.harbor) then
        report("error", "%s: harbor is %s, and so is that of %s; each node needs its own id",
            config.path, b.harbor, earlier.path)
    end
    if same_mesh and a.standalone and b.standalone then
        report("error", "%s: it is standalone, and so is %s; a mesh has one",
            config.path, earlier.path)
    end
    for _, key in ipairs(EXCLUSIVE_PATH_KEYS) do
        if b[key] and a[key] == b[key] and machine_of(earlier) == machine_of(config) then
            report("warning", "%s: %s is %q, and so is that of %s",
                config.path, key, b[key], earlier.path)
        end
    end
    local ours, theirs = secrets[config], secrets[earlier]
    if (same_mesh or a.cluster and b.cluster) and ours and theirs
        and not (accepts(ours, theirs[1]) and accepts(theirs, ours[1])) then
        report("error", "%s: its secret (%s) differs from that of %s (%s), so they cannot link",
            config.path, secret_source(config), earlier.path, secret_source(earlier))
    end
end

--- With a standalone node among the configs, a master that is nobody's is likely a slip.
local function check_masters(configs, report)
    local holders, holder = {}, nil
    for _, config in ipairs(configs) do
        if mesh_of(config) and config.values.standalone then
            holders[mesh_of(config)], holder = true, config
        end
    end
    for _, config in ipairs(configs) do
        local mesh = not config.values.directory and mesh_of(config)
        if holder and mesh and not holders[mesh] then
            report("warning", "%s: master is %q, but the standalone node %s is at %s",
                config.path, config.values.master, holder.path, mesh_of(holder))
        end
    end
end

---@param configs skynet.toolkit.Config[]
---@param report fun(level: string, format: string, ...)
return function(configs, report)
    check_ports(configs, report)
    check_masters(configs, report)
    local secrets = {}
    for i, config in ipairs(configs) do
        secrets[config] = secrets_of(config, report)
        for j = 1, i - 1 do
            check_pair(configs[j], config, secrets, report)
        end
    end
end
