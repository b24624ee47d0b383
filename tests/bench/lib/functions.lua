-- The cost of each function that encodes, digests or parses. It uses only the API that skynet has
-- too, so that the same file can be timed there.
local crypt = require "skynet.crypt"
local httpd = require "http.httpd"
local md5 = require "md5"
local netpack = require "skynet.netpack"
local skynet = require "skynet"
local url = require "http.url"

local KEY, OTHER = "8bytekey", "otherkey"
local FIELDS = { ["Content-Type"] = "text/plain", ["Cache-Control"] = "no-store", Server = "bench" }
local HEAD = "POST /players/7 HTTP/1.1\r\nHost: h\r\nUser-Agent: Mozilla/5.0\r\nAccept: */*\r\n"
    .. "Cookie: session=0123456789\r\nContent-Length: %d\r\n\r\n"

local function nanoseconds(seconds, f, a, b, c, d)
    local began, calls, batch = skynet.hpc(), 0, 1
    repeat
        for _ = 1, batch do f(a, b, c, d) end
        calls, batch = calls + batch, batch + batch // 4 + 1
    until skynet.hpc() - began > seconds * 1e9
    return (skynet.hpc() - began) / calls
end

local function frame_and_free(text)
    netpack.tostring(netpack.pack(text))
end

-- Calls report(name, nanoseconds) for each function and size.
return function(seconds, report)
    local function time(name, ...)
        collectgarbage()
        report(name, nanoseconds(seconds, ...))
    end
    time("randomkey", crypt.randomkey)
    for _, name in ipairs { "dhexchange", "dhsecret", "hmac64", "hmac64_md5" } do
        time(name, crypt[name], KEY, OTHER)
    end
    for _, size in ipairs { 32, 1000, 60000, 1000000 } do
        local bytes = {}
        for i = 1, size do bytes[i] = string.char(i * i % 251) end
        local text, of = table.concat(bytes), " " .. size
        for _, name in ipairs { "hexencode", "base64encode", "sha1", "hashkey" } do
            time(name .. of, crypt[name], text)
        end
        for _, name in ipairs { "hmac_sha1", "hmac_hash", "desencode" } do
            time(name .. of, crypt[name], KEY, text)
        end
        time("hexdecode" .. of, crypt.hexdecode, crypt.hexencode(text))
        time("base64decode" .. of, crypt.base64decode, crypt.base64encode(text))
        time("desdecode" .. of, crypt.desdecode, KEY, crypt.desencode(KEY, text))
        time("xor_str" .. of, crypt.xor_str, text, "seven b")
        time("md5.sum" .. of, md5.sum, text)
        time("md5.sumhexa" .. of, md5.sumhexa, text)
        time("md5.hmacmd5" .. of, md5.hmacmd5, text, KEY)
        time("md5.exor" .. of, md5.exor, text, text)
        time("md5.crypt" .. of, md5.crypt, text, KEY, OTHER)
        time("md5.decrypt" .. of, md5.decrypt, md5.crypt(text, KEY, OTHER), KEY)
        if size < 65536 then time("netpack" .. of, frame_and_free, text) end
        time("parse_query" .. of, url.parse_query, ("name=a+b%21c&n=1"):rep(size // 16, "&"))
        time("write_response" .. of, httpd.write_response, type, 200, text, FIELDS)
        local request = HEAD:format(size) .. text
        time("read_request" .. of, httpd.read_request, function() return request end)
    end
end
