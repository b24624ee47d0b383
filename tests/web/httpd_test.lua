local httpc = require "http.httpc"
local httpd = require "http.httpd"
local internal = require "http.internal"
local skynet = require "skynet"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local test = require "skynet.test"
local tls = require "http.tlshelper"
local url = require "http.url"
local web = require "web"

test.defaults { real_time = true }

local POST = "POST / HTTP/1.1\r\nHost: h\r\n"
local CHUNKED = POST .. "Transfer-Encoding: chunked\r\n\r\n"

local function written(...)
    local pieces = {}
    local ok, err = httpd.write_response(function(bytes) pieces[#pieces + 1] = bytes end, ...)
    return table.concat(pieces), ok, err
end

test.case("pipelined requests read the same however they are split", function()
    local wire = "GET /a?b HTTP/1.0\r\nX-One:  v \t\r\nX-Many: 1\r\nx-many: 2\r\nX-MANY:\r\n\r\n"
        .. POST .. "Content-Length: 3\r\nContent-Length: 3\r\n\r\nabc\r\n"
        .. CHUNKED .. "2;name=x\r\nde\r\n00A\r\n0123456789\r\n0\r\nSum: 1\r\nHost: other\r\n\r\n"
    for _, step in ipairs { 1, 2, 7, 1000 } do
        local read = web.reader(wire, step)
        test.eq({ httpd.read_request(read) },
            { 200, "/a?b", "GET", { ["x-one"] = "v", ["x-many"] = { "1", "2", "" } }, "" })
        test.eq({ httpd.read_request(read, 3) },
            { 200, "/", "POST", { host = "h", ["content-length"] = "3" }, "abc" })
        test.eq({ select(4, httpd.read_request(read, 12)) },
            { { host = "h", sum = "1", ["transfer-encoding"] = "chunked" }, "de0123456789" })
        local status, err = httpd.read_request(read)
        test.ok(status == nil and err == sockethelper.socket_error)
    end
end)

test.case("malformed, ambiguous and oversized requests are refused", function()
    for wire, status in pairs {
        ["GET /\r\n\r\n"] = 400,
        ["GET /a b HTTP/1.1\r\n\r\n"] = 400,
        ["GET /\0 HTTP/1.1\r\n\r\n"] = 400,
        ["GET / HTTP/1.1\n\n"] = 400,
        ["GET / HTTP/2.0\r\n\r\n"] = 505,
        [POST .. "Host: other\r\n\r\n"] = 400,
        [POST .. "A : b\r\n\r\n"] = 400,
        [POST .. "A: b\r\n\tfolded\r\n\r\n"] = 400,
        [POST .. "A: b\rc\r\n\r\n"] = 400,
        [POST .. "A: " .. ("x"):rep(32768)] = 413,
        [POST .. ("A: b\r\n"):rep(6000)] = 413,
        [POST .. "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"] = 400,
        [POST .. "Content-Length: -1\r\n\r\n"] = 400,
        [POST .. "Content-Length: 0x1\r\n\r\na"] = 400,
        [POST .. "Content-Length: 11\r\n\r\n"] = 413,
        [POST .. "Content-Length: 18446744073709551617\r\n\r\na"] = 413,
        [POST .. "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"] = 400,
        [POST .. "Transfer-Encoding: gzip, chunked\r\n\r\n"] = 501,
        ["POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"] = 400,
        [CHUNKED .. "-1\r\n"] = 400,
        [CHUNKED .. "1\nx\r\n"] = 400,
        [CHUNKED .. "1\r\nxy\r\n"] = 400,
        [CHUNKED .. "1;" .. ("x"):rep(1024)] = 400,
        [CHUNKED .. "10000000000000001\r\nx\r\n"] = 413,
        [CHUNKED .. "6\r\nsix...\r\n5\r\n"] = 413,
    } do
        for _, step in ipairs { 1, 100000 } do
            test.eq({ httpd.read_request(web.reader(wire, step), 10) }, { status }, wire:sub(1, 90))
        end
    end
    test.eq(httpd.read_request(web.reader(POST .. "Content-Length: 268435457\r\n\r\n")), 413)
end)

test.case("replies are framed once, and no value splits a header", function()
    test.eq(written(200, "hi", { ["Content-Length"] = 9 }),
        "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi")
    test.eq(written(404, nil, { A = { 1, "b" } }),
        "HTTP/1.1 404 Not Found\r\nA: 1\r\nA: b\r\ncontent-length: 0\r\n\r\n")
    test.eq(written(204), "HTTP/1.1 204 No Content\r\n\r\n")
    test.eq(written(200, ("0123456789ab,,c"):gmatch "[^,]*"), "HTTP/1.1 200 OK\r\n"
        .. "transfer-encoding: chunked\r\n\r\nc\r\n0123456789ab\r\n1\r\nc\r\n0\r\n\r\n")
    for _, header in ipairs {
        { A = "b\r\nC: d" }, { A = "b\nc" }, { A = { "fine", "b\r" } }, { A = "b\0" },
        { ["A\r\nB"] = "c" }, { ["A: b"] = "c" }, { [""] = "c" },
    } do
        local bytes, ok, err = written(200, "body", header)
        test.eq({ bytes, ok }, { "", false })
        test.contains(err, "header")
    end
end)

test.case("a header may be a shared table, and have values that are not strings", function()
    local sharedata = require "skynet.sharedata"
    sharedata.new("header", { Vary = { "a", "b" } })
    test.contains(written(200, "", sharedata.query "header"), "\r\nVary: a\r\nVary: b\r\n")
    local long = ("x"):rep(5000)
    test.eq(written(204, nil, { [7] = { true, long, 1.5 }, Empty = {} }),
        "HTTP/1.1 204 No Content\r\n7: true\r\n7: " .. long .. "\r\n7: 1.5\r\n\r\n")
end)

test.case("a client that expects 100 is asked for its body, unless that is too large", function()
    local function respond(request) return 200, request.body end
    local address = web.serve(respond, { limit = 3 })
    local head = POST .. "Expect: 100-Continue\r\nContent-Length: %d\r\n\r\n"
    local id = socket.open(address)
    socket.write(id, head:format(3))
    test.eq(socket.readline(id, "\r\n\r\n"), "HTTP/1.1 100 Continue")
    socket.write(id, "abc")
    test.match(socket.readline(id, "abc"), "^HTTP/1.1 200")
    socket.write(id, head:format(4))
    test.match(socket.readall(id), "^HTTP/1.1 413")
end)

test.case("TLS ends with close_notify, whether its session or its socket closes first", function()
    local context = tls.newctx()
    context:set_cert(web.certificate("a", "IP:127.0.0.1") .. ".pem", "a.key")
    context:set_ca "a.pem"
    for _, is_session_first in ipairs { true, false } do
        local id = socket.open("127.0.0.1", web.listen(function(id)
            local session = tls.newtls("server", context)
            tls.init_responsefunc(socket.start(id), session)()
            tls.writefunc(id, session) "all"
            if is_session_first then tls.closefunc(session)() end
            socket.close(id)
            tls.closefunc(session)()
        end))
        local session = tls.newtls("client", context)
        tls.init_requestfunc(id, session)()
        test.eq({ session:read(socket.readall(id)) }, { "all", true })
    end
end)

test.case("chunks wait for a client that is slow to take them",
    { config = { socket_send_limit = "8MiB", tls_verify = false } }, function()
    local piece, count = test.bytes(1 << 20), 24
    for _, certificate in ipairs { false, web.certificate("a", "IP:127.0.0.1") } do
        local left = count
        local function next_piece()
            left = left - 1
            return left >= 0 and piece or nil
        end
        local address =
            web.serve(function() return 200, next_piece end, { certificate = certificate })
        local _, body = httpc.get((certificate and "https://" or "") .. address, "/")
        test.ok(body == piece:rep(count))
    end
end)

test.case("URLs are decoded", function()
    test.eq({ url.parse "/a%20b+c%zz%4?x=%20?" }, { "/a b c%zz%4", "x=%20?" })
    test.eq({ url.parse "/" }, { "/", "" })
    test.eq(url.parse_query "a=1+2&flag&b=%26=&a=&&a=3", { a = { "1 2", "", "3" }, b = "&=" })
    test.eq(url.parse_query(("x"):rep(1000000)), {})
end)

test.case("http.internal serves programs' own parsers", function()
    local read, lines = web.reader("A: 1\r\n\r\n1\r\nx\r\n0\r\n\r\n"), {}
    local rest = internal.recvheader(read, lines, "GET / HTTP/1.1\r\n")
    test.eq(lines, { "GET / HTTP/1.1", "A: 1" })
    local header = internal.parseheader(lines, 2, {})
    test.eq({ internal.recvchunkedbody(read, 1, header, rest) }, { "x", { a = "1" } })
    test.eq(internal.parseheader({ "no colon" }, 1, {}), nil)
    test.eq(internal.recvheader(web.reader(("x"):rep(40000)), {}, ""), nil)
end)

test.case("slow clients are cut off, and steady ones are not",
    { config = { http_timeout = 2 } }, function()
    local address = web.serve(function(request) return 200, tostring(#request.body) end)
    local function drip(head, piece, count)
        local id = socket.open(address)
        socket.write(id, head)
        skynet.fork(function()
            for _ = 1, count do
                skynet.sleep(10)
                socket.write(id, piece)
            end
        end)
        return socket.readline(id, "\r\n")
    end
    local jobs = {
        test.async(drip, "", "", 0),
        test.async(drip, POST, "A: b\r\n", 1000),
        test.async(drip, POST .. "Content-Length: 100000\r\n\r\n", "x", 1000),
    }
    local steady = drip(POST .. "Content-Length: 1638400\r\n\r\n", ("x"):rep(65536), 25)
    test.eq(steady, "HTTP/1.1 200 OK")
    for _, job in ipairs(jobs) do
        test.eq((job:join()), false)
    end
end)

test.case("curl is served over HTTP and HTTPS, on one connection", function()
    if not test.which "curl" then test.skip "needs curl" end
    local body = test.bytes(300000)
    test.write("body", body)
    local function respond(request)
        return 200, request.method .. request.target .. tostring(request.body == body) .. ";"
    end
    local certificate = web.certificate("server", "IP:127.0.0.1")
    for _, site in ipairs {
        "http://" .. web.serve(respond),
        "https://" .. web.serve(respond, { certificate = certificate }),
    } do
        for _, coding in ipairs { "X-Plain: 1", "Transfer-Encoding: chunked" } do
            test.eq({ test.execute {
                "curl", "-qsS", "--noproxy", "*", "--cacert", "server.pem", "-H", coding,
                "-H", "Expect: 100-continue", "--expect100-timeout", "600",
                "--data-binary", "@body", "-w", "%{num_connects}", site .. "/a", site .. "/b",
            } }, { "POST/atrue;1POST/btrue;0", 0 })
        end
    end
end)
