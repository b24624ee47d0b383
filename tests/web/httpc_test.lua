local httpc = require "http.httpc"
local skynet = require "skynet"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local test = require "skynet.test"
local tls = require "http.tlshelper"
local url = require "http.url"
local web = require "web"

test.defaults { real_time = true }

local OK = "HTTP/1.1 200 OK\r\n"

local function failure(...)
    local ok, err = pcall(...)
    test.eq(ok, false)
    return tostring(err)
end

test.case("queries, forms and headers go both ways", function()
    local seen
    local host = web.serve(function(request)
        seen = request
        return 201, test.bytes(200000), { ["Set-Cookie"] = { "a=1", "b=2" } }
    end)
    local sent, received = { ["X-Token"] = "t" }, {}
    test.eq({ httpc.get(host, "/a b", received, sent) }, { 201, test.bytes(200000) })
    test.eq(received["set-cookie"], { "a=1", "b=2" })
    test.eq({ seen.target, seen.header }, { "/a%20b", { host = host, ["x-token"] = "t" } })
    test.eq(sent, { ["X-Token"] = "t" })
    httpc.post("HTTP://" .. host .. "/", "/form", { name = "a&b=c", n = 5 })
    test.eq({ seen.method, url.parse_query(seen.body) }, { "POST", { name = "a&b=c", n = "5" } })
    httpc.request("PUT", host, "/", nil, { host = "other", ["content-length"] = 1 }, "four")
    test.eq({ seen.header.host, seen.body }, { "other", "four" })
end)

test.case("each kind of body ends where it should", function()
    for wire, expected in pairs {
        [OK .. "Content-Length: 2\r\n\r\nabcd"] = { 200, "ab" },
        [OK .. "Transfer-Encoding: Chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"] = { 200, "ab" },
        ["HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204\r\n\r\n"] = { 204, "" },
        ["HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n"] = { 304, "" },
    } do
        test.eq({ httpc.get(web.canned(wire, true), "/") }, expected)
    end
    test.eq({ httpc.get(web.canned "HTTP/1.0 200 OK\r\n\r\nall", "/") }, { 200, "all" })
    test.eq({ httpc.head(web.canned(OK .. "Content-Length: 5\r\n\r\n", true), "/") }, { 200 })
end)

test.case("a bad reply raises and leaves no socket", { config = { http_max_body = 10 } }, function()
    for wire, cause in pairs {
        ["SSH-2.0\r\n\r\n"] = "not HTTP/1",
        [OK .. "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"] = "conflicting",
        [OK .. "Content-Length: 5\r\n\r\nab"] = "Socket Error",
        [OK .. "Content-Length: 11\r\n\r\n"] = "longer than 10",
        [OK .. "\r\neleven bytes"] = "longer than 10",
        [OK .. ("A: b\r\n"):rep(6000)] = "32 KiB",
        [("HTTP/1.1 100 Continue\r\n\r\n"):rep(100)] = "interim",
    } do
        test.contains(failure(httpc.get, web.canned(wire), "/"), cause)
    end
    test.eventually(function()
        for _, each in ipairs(socket.netstat()) do
            assert(each.type == "LISTEN")
        end
        return true
    end)
end)

test.case("nothing in a request can split its lines", function()
    local host = web.serve(function() test.fail "a request came" end)
    test.raises("control character", httpc.get, host, "/ HTTP/1.1\r\nA: b")
    test.raises("control character", httpc.get, host, "/", nil, { A = "b\nC: d" })
    test.raises("method", httpc.request, "GET / HTTP/1.1\r\n", host, "/")
    for _, bad in ipairs { host .. "\r\nA: b", "user:word@" .. host, host .. "/path", "::1", "" } do
        test.raises("Invalid host", httpc.get, bad, "/")
    end
    test.raises("Invalid protocol", httpc.get, "ftp://" .. host, "/")
end)

test.case("a timeout raises, even where it looks like the end of the body", function()
    httpc.timeout = 10
    test.contains(failure(httpc.get, web.canned("", true), "/"), "timed out")
    test.contains(failure(httpc.get, web.canned(OK .. "\r\npart", true), "/"), "timed out")
    httpc.timeout = nil
    test.contains(failure(httpc.get, test.address(), "/"), "connect failed")
end)

test.case("httpc.dns resolves through the given server, and keeps the name as Host", function()
    local port, resolver = test.port(), nil
    resolver = socket.udp(function(query, from)
        local question = query:match("^[^\0]*\0....", 13)
        local answer = "\192\12" .. string.pack(">I2I2I4s2", 1, 1, 60, "\127\0\0\1")
        local head = query:sub(1, 2) .. string.pack(">I2I2I2I4", 0x8180, 1, 1, 0)
        socket.sendto(resolver, from, head .. question .. answer)
    end, "127.0.0.1", port)
    httpc.dns("127.0.0.1", port)
    local host = web.serve(function(request) return 200, request.header.host end)
    host = host:gsub("^.*:", "game.test:")
    test.eq({ httpc.get(host, "/") }, { 200, host })
    socket.close(resolver)
    httpc.timeout = 5
    local lookup = test.async(failure, httpc.get, "silent.test:" .. port, "/")
    test.eventually(function() return lookup.done end, "the timeout covers the look-up", 20)
    test.contains(lookup:join(), "timeout or no answer for silent.test")
end)

test.case("a stream gives pieces as they come", function()
    local taken = 0
    local host = web.serve(function()
        local sent = 0
        return 200, function()
            while taken < sent do skynet.sleep(1) end
            sent = sent + 1
            return sent <= 3 and "piece" .. sent or nil
        end
    end)
    local stream, pieces = httpc.request_stream("GET", host, "/"), {}
    for piece, same in stream do
        test.eq({ same.status, same.header["transfer-encoding"] }, { 200, "chunked" })
        taken, pieces[#pieces + 1] = taken + 1, piece
    end
    test.eq({ pieces, stream.connected }, { { "piece1", "piece2", "piece3", "" } })

    stream = httpc.request_stream("GET", web.canned(OK .. "Content-Length: 5\r\n\r\nab"), "/")
    test.eq((stream()), "ab")
    test.contains(failure(stream), "Socket Error")
    test.eq(stream.connected, false)
end)

local function secure_site(name, subject_names)
    local certificate = web.certificate(name, subject_names)
    local function respond(request) return 200, request.body end
    return web.serve(respond, { certificate = certificate }):match "%d+$"
end

test.case("https checks the issuer, the name and the address", function()
    local named, numbered = secure_site("a", "DNS:localhost"), secure_site("b", "IP:127.0.0.1")
    local stranger = secure_site("c", "IP:127.0.0.1")
    local trusted = test.write("trusted.pem", test.read "a.pem" .. test.read "b.pem")
    local function fetch(site)
        local body = test.bytes(100000)
        local ok, err, echo = pcall(httpc.request, "PUT", "https://" .. site, "/", nil, nil, body)
        return ok and echo == body or err
    end
    local node = test.node { config = { tls_ca_file = trusted } }
    test.eq(node:run(fetch, "localhost:" .. named), true)
    test.eq(node:run(fetch, "127.0.0.1:" .. numbered), true)
    test.contains(node:run(fetch, "127.0.0.1:" .. named), "IP address mismatch")
    test.contains(node:run(fetch, "localhost:" .. numbered), "hostname mismatch")
    test.contains(node:run(fetch, "127.0.0.1:" .. stranger), "certificate verify failed")
    test.contains(fetch("localhost:" .. named), "certificate verify failed")
    local trusting = test.node { config = { tls_verify = "false" } }
    test.eq(trusting:run(fetch, "localhost:" .. stranger), true)
end)

test.case("a session with no name is checked against the host that was dialled", function()
    local named, numbered = secure_site("a", "DNS:localhost"), secure_site("b", "IP:127.0.0.1")
    local context = tls.newctx()
    context:set_ca(test.write("trusted.pem", test.read "a.pem" .. test.read "b.pem"))
    local unconnected = tls.newtls("client", context)
    test.raises("needs the server's name", unconnected.handshake, unconnected)
    local function shake_hands(port)
        local id = sockethelper.connect("127.0.0.1", tonumber(port))
        tls.init_requestfunc(id, tls.newtls("client", context))()
    end
    shake_hands(numbered)
    test.raises("IP address mismatch", shake_hands, named)
    test.raises("missing.pem: No such file", context.set_cert, context, "missing.pem", "a.key")
    test.raises("cannot use the key", context.set_cert, context, "a.pem", "b.key")
end)
