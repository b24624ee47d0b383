local datacenter = require "skynet.datacenter"
local etcd = require "etcd"
local skynet = require "skynet"
local test = require "skynet.test"

local PASSWORD = 'sw"ord fish'

-- Returns the output of a node that does not start.
local function refusal(config)
    local node = test.mesh(1, { config = config, late = true })
    node:launch()
    test.eq(node:wait(), 1)
    return node:output()
end

local function make_certificates()
    if not test.which "openssl" then
        test.skip "openssl is not installed"
    end
    local folder = test.folder()
    local function make(name, ...)
        local output, status = test.execute {
            cwd = folder, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
            "ec_paramgen_curve:P-256", "-nodes", "-days", 2, "-subj", "/O=" .. name,
            "-keyout", name .. ".key", "-out", name .. ".pem", ...
        }
        test.eq(status, 0, output)
    end
    make "ca"
    make "stranger"
    for _, name in ipairs { "server", "client" } do
        make(name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    end
    return function(file) return folder .. "/" .. file end
end

test.case("etcds:// checks the server, and shows a client certificate", function()
    local path = make_certificates()
    local cluster = etcd.start(1, {
        flags = { "--cert-file", path "server.pem", "--key-file", path "server.key",
            "--client-cert-auth", "--trusted-ca-file", path "ca.pem" },
        curl = { "--cacert", path "ca.pem", "--cert", path "client.pem", "--key", path "client.key" },
    })
    local function config(ca, client)
        return cluster:config {
            directory_ca_file = path(ca .. ".pem"),
            directory_cert_file = client and path(client .. ".pem"),
            directory_key_file = client and path(client .. ".key"),
        }
    end
    local a, b = test.mesh(2, { config = config("ca", "client") })
    a:run(datacenter.set, "key", "value")
    test.eq(b:run(datacenter.get, "key"), "value")

    test.match(refusal(config("stranger", "client")), "etcd at 127.-certificate")
    test.match(refusal(config("ca")), "etcd at 127.-certificate")
end)

test.case("a user and password, which are never shown, and a token that runs out", function()
    local cluster = etcd.start(1, { flags = { "--bcrypt-cost", 4 } })
    for _, step in ipairs {
        { "user/add", '{"name":"root","password":"root"}' },
        { "role/add", '{"name":"root"}' },
        { "user/grant", '{"user":"root","role":"root"}' },
        { "user/add", ('{"name":"game","password":%q}'):format(PASSWORD) },
        { "role/add", '{"name":"mesh"}' },
        { "role/grant", ('{"name":"mesh","perm":%s}'):format(
            etcd.folder("/mesh/", ',"permType":"READWRITE"')) },
        { "user/grant", '{"user":"game","role":"mesh"}' },
        { "enable" },
    } do
        test.contains(cluster[1]:post("auth/" .. step[1], step[2]), "header")
    end
    local login = { directory_user = "game", directory_password = PASSWORD }
    local a, b = test.mesh(2, { config = cluster:config(login) })
    a:run(datacenter.set, "key", 1)
    test.eq(b:run(datacenter.get, "key"), 1)
    test.eq(a:run(skynet.getenv, "directory_password"), nil)

    -- Setting a password withdraws the user's tokens.
    local token = cluster[1]:post("auth/authenticate", '{"name":"root","password":"root"}')
    cluster[1].curl = { "-H", "Authorization: " .. token:match '"token":%s*"(.-)"' }
    test.contains(cluster[1]:post("auth/user/changepw",
        ('{"name":"game","password":%q}'):format(PASSWORD)), "header")
    b:run(datacenter.set, "key", 2)
    test.eq(a:run(datacenter.get, "key"), 2)

    login.directory = cluster.url .. "2"
    local outputs = {
        ["permission denied"] = refusal(cluster:config(login)),
        ["set directory_user and directory_password"] = refusal(cluster:config()),
        ["authentication failed"] =
            refusal(cluster:config { directory_user = "game", directory_password = "wrong fish" }),
        ["goes in directory_user"] = refusal(cluster:config { directory = "etcd://game:fish@127.0.0.1:1" }),
        [""] = a:output() .. b:output(),
    }
    for cause, output in pairs(outputs) do
        test.contains(output, cause)
        test.ok(not output:find "fish", "the password is not shown")
    end
end)
