local dns = require "skynet.dns"
local loopback = require "loopback"
local skynet = require "skynet"
local socket = require "skynet.socket"
local socketdriver = require "skynet.socketdriver"
local test = require "skynet.test"

local A, CNAME, AAAA = 1, 5, 28

test.defaults { real_time = true }

local function record(kind, ttl, data)
    return string.pack(">I2I2I2I4s2", 0xc00c, kind, 1, ttl, data)
end

local function reply_to(query, code, records)
    return query:sub(1, 2) .. string.pack(">I2I2I2I4", 0x8180 | code, 1, #records, 0)
        .. query:sub(13) .. table.concat(records)
end

-- `answer(first label, query, send)` runs for each query.
local function mock_server(port, answer)
    local id
    id = socket.udp(function(query, from)
        answer(string.unpack("s1", query, 13), query, function(packet)
            socket.sendto(id, from, packet)
        end)
    end, "127.0.0.1", port)
end

local function use_mock(answer)
    local port = test.port()
    mock_server(port, answer)
    dns.DEFAULT_HOSTS = test.write("hosts", "\u{FEFF}10.0.0.9 Listed alias # x\r\n::9 listed\r\n")
    dns.server("127.0.0.1", port)
    return port
end

test.case("answers are shared, and kept for their time to live", function()
    local asked = {}
    use_mock(function(label, query, send)
        asked[label] = (asked[label] or 0) + 1
        local ttl = label == "brief" and 0 or 60
        send(reply_to(query, 0, {
            record(CNAME, ttl, "\1x\0"), record(A, 60, "\10\0\0\1"), record(A, 60, "\10\0\0\2"),
            record(AAAA, 60, "\32\1\13\184" .. ("\0"):rep(11) .. "\1"),
        }))
    end)
    local other = test.async(dns.resolve, "db.test.")
    test.eq({ dns.resolve "DB.test" }, { "10.0.0.1", { "10.0.0.1", "10.0.0.2" } })
    test.eq({ (other:join()), (dns.resolve "db.test"), asked.db }, { "10.0.0.1", "10.0.0.1", 1 })
    test.eq((dns.resolve("db.test", true)), "2001:db8:0:0:0:0:0:1")
    dns.flush()
    for _, name in ipairs { "db.test", "brief.test", "brief.test" } do
        dns.resolve(name)
    end
    test.eq(asked, { db = 3, brief = 2 })
    test.eventually(function() return #socket.netstat() == 1 end, "only the mock's socket is left")
end)

test.case("addresses, listed hosts and bad names need no server", function()
    use_mock(function() test.fail "the server was asked" end)
    test.eq({ dns.resolve "10.1.2.3", (dns.resolve "alias"), (dns.resolve("listed", true)) },
        { "10.1.2.3", "10.0.0.9", "::9" })
    for _, name in ipairs { "", "a b", "a..b", ("x"):rep(64) .. ".test", ("x."):rep(130) } do
        test.eq({ dns.resolve(name) }, { nil, "illegal name" })
    end
end)

test.case("stray and broken replies are ignored, and failures are named", function()
    use_mock(function(label, query, send)
        if label ~= "noisy" then
            return send(reply_to(query, label == "missing" and 3 or 2, {}))
        end
        local wrong = reply_to(query, 0, { record(A, 60, "\6\6\6\6") })
        send "x"
        send(query)
        send(wrong:sub(1, -2))
        send(string.char(wrong:byte() ~ 1) .. wrong:sub(2))
        send((wrong:gsub("noisy", "other")))
        send(reply_to(query, 0, { record(A, 60, "\10\0\0\1") }))
    end)
    test.eq((dns.resolve "noisy.test"), "10.0.0.1")
    test.raises("missing.test: no such name", dns.resolve, "missing.test")
    test.raises("broken.test: the server failed with code 2", dns.resolve, "broken.test")
end)

test.case("a truncated answer is asked for again over TCP", function()
    local records = {}
    for i = 1, 100 do records[i] = record(A, 60, "\10\0\0" .. string.char(i)) end
    local port = use_mock(function(label, query, send)
        local reply = reply_to(query, 0x0200, { records[1] })
        send(label == "partial" and reply or reply:sub(1, -3))
    end)
    test.eq({ dns.resolve "partial.test" }, { "10.0.0.1", { "10.0.0.1" } })
    test.raises("too large for UDP, and cannot connect to 127.0.0.1", dns.resolve, "large.test")
    loopback.serve(function(id)
        local query = loopback.read_frame(id)
        if not query:find "silent" then
            socket.write(id, loopback.frame(reply_to(query, 0, records)))
        end
        socket.close(id)
    end, port)
    test.eq({ #select(2, dns.resolve "large.test"), #select(2, dns.resolve "partial.test") },
        { 100, 100 })
    test.raises("none came over TCP", dns.resolve, "silent.test")
end)

test.case("a query that is lost is sent again", function()
    local count = 0
    use_mock(function(_, query, send)
        count = count + 1
        if count == 2 then send(reply_to(query, 0, { record(A, 60, "\10\0\0\1") })) end
    end)
    test.eq((dns.resolve "lossy.test"), "10.0.0.1")
end)

-- The node has its own network and resolv.conf, so the system's resolver asks only the mock.
-- A node with a network of its own, whose system resolver asks 127.0.0.1.
local function isolated_node()
    local setup = 'ip link set lo up && mount --bind "$1" /etc/resolv.conf'
        .. ' && mount --bind "$2" /etc/nsswitch.conf && shift 2 && exec "$@"'
    local prefix = {
        "unshare", "--map-root-user", "--net", "--mount", "sh", "-c", setup, "sh",
        test.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:1\n"),
        test.write("nsswitch.conf", "hosts: dns\n"),
    }
    local probe = table.move(prefix, 1, #prefix, 1, { [#prefix + 1] = "true" })
    if not test.which "unshare" or select(2, test.execute(probe)) ~= 0 then
        test.skip "namespaces cannot be made here"
    end
    return test.node { prefix = prefix, config = { thread = 1 } }
end

test.case("slow look-ups hold up neither other sockets nor other names", function()
    isolated_node():run(function()
        local held, is_holding, slow = {}, true, {}
        mock_server(53, function(label, query, send)
            local records = { query:byte(-3) == A and record(A, 60, "\127\0\0\1") or nil }
            local reply = reply_to(query, label == "missing" and 3 or 0, records)
            local function answer() send(reply) end
            if is_holding and label:find "^slow" then held[#held + 1] = answer else answer() end
        end)
        local port = loopback.serve(loopback.echo)
        for i = 1, 40 do
            slow[i] = test.async(socket.open, ("slow%d.test"):format(i), port)
        end
        -- The mock is in this service, so a driver that blocked it would wait for ever.
        slow[#slow + 1] = test.async(socketdriver.resolve, "slow-resolve.test")
        slow[#slow + 1] = test.async(socketdriver.udp_dial, "slow-dial.test", port)
        test.eventually(function() return #held >= #slow end)

        local client = test.ok(socket.open("quick.test", port))
        socket.write(client, "ping")
        test.eq(socket.read(client, 4), "ping")
        test.eq(socket.resolve "quick.test", { "127.0.0.1" })
        test.eq(select(2, socket.listen("quick.test", 0)), "127.0.0.1")
        test.match(select(2, socket.open("missing.test", 80)), "connect to missing.test:80: .")
        test.raises("cannot look up missing.test", socket.resolve, "missing.test")
        test.eq({ socket.open("slow1.test", 80, 1) },
            { nil, "cannot connect to slow1.test:80: timed out" })

        is_holding = false
        for _, answer in ipairs(held) do answer() end
        for _, job in ipairs(slow) do test.ok(job:join()) end
    end)
end)

test.case("a name's silent or unusable address does not hide its others", function()
    isolated_node():run(function()
        mock_server(53, function(_, query, send)
            send(reply_to(query, 0, query:byte(-3) == A
                and { record(A, 60, "\127\0\0\1"), record(A, 60, "\127\0\0\2") }
                or { record(AAAA, 60, "\32\1\13\184" .. ("\0"):rep(11) .. "\1") }))
        end)
        test.match(select(2, socket.open("db.test", 7000)), "Connection refused")

        -- A listener whose backlog is full answers nothing.
        local first, second = table.unpack(socket.resolve "db.test")
        local full = socket.listen(first, 7000, 1)
        repeat until not socket.open(first, 7000, 10)
        local other = socket.listen(second, 7000)
        test.ok(socket.open("db.test", 7000, 1000))

        socket.close(other)
        local patient = test.async(socket.open, "db.test", 7000)
        skynet.sleep(60)
        socket.start(full, socket.close_fd)
        test.ok(patient:join())
    end)
end)
