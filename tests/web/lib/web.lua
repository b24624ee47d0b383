-- Servers, raw clients and certificates for the web tests.
local httpd = require "http.httpd"
local skynet = require "skynet"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local test = require "skynet.test"
local tls = require "http.tlshelper"

local web = {}

-- Runs accept(id, peer) for each client, and returns the port.
function web.listen(accept)
    local listener, _, port = socket.listen("127.0.0.1", 0)
    socket.start(listener, function(id, peer) skynet.fork(accept, id, peer) end)
    return port
end

-- Answers requests with respond(request) until the client leaves. Returns "127.0.0.1:port".
function web.serve(respond, options)
    options = options or {}
    local context = options.certificate and tls.newctx()
    if context then
        context:set_cert(options.certificate .. ".pem", options.certificate .. ".key")
    end
    return "127.0.0.1:" .. web.listen(function(id)
        socket.start(id)
        local read, write = sockethelper.readfunc(id), sockethelper.writefunc(id)
        local status = 200
        if context then
            local session = tls.newtls("server", context)
            status = pcall(tls.init_responsefunc(id, session)) and 200
            read, write = tls.readfunc(id, session), tls.writefunc(id, session)
        end
        while status == 200 do
            local request = {}
            status, request.target, request.method, request.header, request.body =
                httpd.read_request(read, options.limit)
            if status == 200 then
                httpd.write_response(write, respond(request))
            elseif status then
                httpd.write_response(write, status)
            end
        end
        socket.close(id)
    end)
end

-- Answers any request with these bytes, and closes unless told to stay.
function web.canned(bytes, stay)
    return "127.0.0.1:" .. web.listen(function(id)
        socket.start(id)
        socket.readline(id, "\r\n\r\n")
        socket.write(id, bytes)
        if stay then socket.readall(id) end
        socket.close(id)
    end)
end

-- A read function over a string, which gives at most `step` bytes when it is free to choose.
function web.reader(text, step)
    local at = 1
    return function(size)
        if at + (size or 1) - 1 > #text then error(sockethelper.socket_error) end
        local piece = text:sub(at, at + (size or step or #text) - 1)
        at = at + #piece
        return piece
    end
end

-- Writes NAME.pem and NAME.key, self-signed, into the working folder.
function web.certificate(name, subject_names)
    if not test.which "openssl" then test.skip "needs openssl" end
    local output, status = test.execute {
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=" .. name, "-addext", "subjectAltName=" .. subject_names,
        "-keyout", name .. ".key", "-out", name .. ".pem",
    }
    test.eq(status, 0, output)
    return name
end

return web
