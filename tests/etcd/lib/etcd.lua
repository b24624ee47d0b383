-- Real etcd for a test. SKYHARBOR_ETCD names another program than the `etcd` on PATH.
local crypt = require "skynet.crypt"
local quietly = require "tests.etcd.lib.quietly"
local test = require "skynet.test"

local etcd = {}

local Cluster, Member = {}, {}
Cluster.__index, Member.__index = Cluster, Member

local function words_of(...)
    local words = {}
    for _, list in ipairs { ... } do
        table.move(list, 1, #list, #words + 1, words)
    end
    return words
end

function Member:launch()
    self.process = test.process(self.command)
end

-- Returns the text of the reply.
function Member:post(path, body)
    local url = ("%s://%s/v3/%s"):format(self.scheme, self.address, path)
    return (quietly(words_of(self.prefix, { "curl", "-sS", "--noproxy", "*", "-m", 5 },
        self.curl, { url, "-d", body or "{}" })))
end

function Member:ready()
    test.eventually(function()
        return self:post("kv/range", '{"key":"AA=="}'):find '"revision"'
    end, "etcd answers", 60)
end

function Member:leads()
    local status = self:post "maintenance/status"
    local leader = status:match '"leader":%s*"(%d+)"'
    return leader and leader == status:match '"member_id":%s*"(%d+)"'
end

function Cluster:leader()
    return test.eventually(function()
        for _, member in ipairs(self) do
            if not member.process.status and member:leads() then
                return member
            end
        end
    end, "etcd has a leader")
end

function Cluster:revision()
    return tonumber(self[1]:post("kv/range", '{"key":"AA=="}'):match '"revision":%s*"(%d+)"')
end

-- The JSON that names every key that starts with `folder`, which ends in a slash.
function etcd.folder(folder, more)
    return ('{"key":"%s","range_end":"%s"%s}'):format(crypt.base64encode(folder),
        crypt.base64encode(folder:sub(1, -2) .. "0"), more or "")
end

function Cluster:count(folder)
    local reply = self[1]:post("kv/range", etcd.folder(folder, ',"count_only":true'))
    return tonumber(reply:match '"count":%s*"(%d+)"' or 0)
end

function Cluster:put(key, value)
    test.contains(self[1]:post("kv/put", ('{"key":"%s","value":"%s"}'):format(
        crypt.base64encode(key), crypt.base64encode(value))), "revision")
end

-- Settings for test.mesh, with `more` on top.
function Cluster:config(more)
    local config = { directory = self.url, master = test.UNSET, standalone = test.UNSET }
    for key, value in pairs(more or {}) do
        config[key] = value
    end
    return config
end

-- Options: `flags` for etcd; `host` and `prefix`, as functions of a member's number; `curl`, the
-- flags to reach it over TLS; `stock_timing`, in place of quick elections.
function etcd.start(count, options)
    options = options or {}
    local program = os.getenv "SKYHARBOR_ETCD" or test.which "etcd"
    if not program or not test.which "curl" then
        test.skip "etcd or curl is not installed"
    end
    local cluster, peers, addresses = setmetatable({}, Cluster), {}, {}
    for i = 1, count do
        local host = options.host and options.host(i) or "127.0.0.1"
        cluster[i] = setmetatable({
            name = "etcd" .. i,
            address = ("%s:%d"):format(host, test.port()),
            peer_url = ("http://%s:%d"):format(host, test.port()),
            prefix = options.prefix and options.prefix(i) or {},
            scheme = options.curl and "https" or "http",
            curl = options.curl or {},
        }, Member)
        peers[i], addresses[i] = cluster[i].name .. "=" .. cluster[i].peer_url, cluster[i].address
    end
    local timing = options.stock_timing and {}
        or { "--heartbeat-interval", 50, "--election-timeout", count == 1 and 250 or 500 }
    for _, member in ipairs(cluster) do
        local url = member.scheme .. "://" .. member.address
        member.command = words_of(member.prefix, {
            program, "--name", member.name, "--data-dir", test.folder() .. "/data",
            "--listen-client-urls", url, "--advertise-client-urls", url,
            "--listen-peer-urls", member.peer_url, "--initial-advertise-peer-urls", member.peer_url,
            "--initial-cluster", table.concat(peers, ","), "--logger", "zap", "--log-level", "error",
        }, timing, options.flags or {})
        member:launch()
    end
    for _, member in ipairs(cluster) do
        member:ready()
    end
    cluster.url = ("%s://%s/mesh"):format(options.curl and "etcds" or "etcd",
        table.concat(addresses, ","))
    return cluster
end

return etcd
