local crypt = require "skynet.crypt"
local md5 = require "md5"
local test = require "skynet.test"

local hex = crypt.hexencode

test.case("encodings round-trip, and refuse what they cannot decode", function()
    test.eq({ hex "\0\171\255", crypt.hexdecode "00aBFf" }, { "00abff", "\0\171\255" })
    for plain, text in pairs { [""] = "", s = "cw==", sk = "c2s=", ["\251\255\254"] = "+//+" } do
        test.eq({ crypt.base64encode(plain), crypt.base64decode(text) }, { text, plain })
    end
    for size = 0, 2000, 37 do
        test.eq(crypt.base64decode(crypt.base64encode(test.bytes(size))), test.bytes(size))
        test.eq(crypt.hexdecode(hex(test.bytes(size))), test.bytes(size))
    end
    test.eq(crypt.base64decode " c2t5\r\nc2s\n", "skysk")
    for _, text in ipairs { "c2-5", "c2t5c", "cw==cw==", "cw\0" } do
        test.raises("Invalid base64", crypt.base64decode, text)
    end
    test.raises("Invalid hex", crypt.hexdecode, "abc")
    for byte = 0, 255 do
        local character = string.char(byte)
        test.eq(hex(character:rep(17)), ("%02x"):format(byte):rep(17))
        test.eq(pcall(crypt.hexdecode, "0" .. character .. ("0"):rep(32)), character:find "%x" ~= nil)
        test.eq(pcall(crypt.base64decode, "AA" .. character .. "AAAAA"),
            character:find "[%w+/ \t\r\n]" ~= nil)
    end
    test.eq(crypt.base64decode "c\n2t5 c2t5c2t5cw =\n=", "skyskyskys")
end)

test.case("xor_str repeats a key of any size", function()
    local text = test.bytes(1300)
    for _, size in ipairs { 1, 2, 3, 4, 7, 16, 100, 511, 512, 1300, 2000 } do
        local key = test.bytes(size + 9):sub(10)
        local expected = text:gsub("()(.)", function(at, byte)
            return string.char(byte:byte() ~ key:byte((at - 1) % size + 1))
        end)
        test.eq(crypt.xor_str(text, key), expected)
    end
    test.raises("empty", crypt.xor_str, "a", "")
end)

test.case("digests match known answers", function()
    test.eq(hex(crypt.sha1 ""), "da39a3ee5e6b4b0d3255bfef95601890afd80709")
    test.eq(hex(crypt.hmac_sha1("key", "message")), "2088df74d5f2146b48146caf4965377e9d0be3a4")
    test.eq(hex(crypt.hmac_sha1("", "")), "fbdb1d1b18aa6c08324b7d64b71fb76370690e1d")
    -- From RFC 2202: a key that is longer than a block.
    local key, text = ("\xaa"):rep(80), "Test Using Larger Than Block-Size Key - Hash Key First"
    test.eq(hex(crypt.hmac_sha1(key, text)), "aa4ae5e15272d00e95705637ce8a3b55ed402112")
    test.eq(md5.hmacmd5(text, key), "6b1ab7fe4bd7bf8f0b62e6ce61b9d0cd")
    test.eq(md5.sumhexa(("a"):rep(56)), "3b0c8ac703f828b04c6c197006d17218")
    test.eq(hex(md5.sum ""), "d41d8cd98f00b204e9800998ecf8427e")
    test.eq(md5.hmacmd5("message", "key"), "4e4748e62b463521f6775fbf921234b5")
    test.eq({ md5.exor("\1\2", "\3\3"), md5.exor("", "") }, { "\2\1", "" })
end)

test.case("md5.crypt keeps skynet's format", function()
    local text = ("harbour "):rep(5)
    local stored = crypt.hexdecode("0473656564c7843bb94ebff7199df9fce5b6102834e39cc7b8bd6296c6a5f1"
        .. "cf0f6c67f237ff875f6c20c810e5")
    test.eq({ md5.crypt(text, "key", "seed"), md5.decrypt(stored, "key") }, { stored, text })
    test.eq(md5.decrypt(md5.crypt(text, "key"), "key"), text)
    test.raises("not made by", md5.decrypt, "\5abc", "key")
    test.raises("not made by", md5.decrypt, "", "key")
end)

test.case("the login primitives give what game clients compute", function()
    local alice, bob = "alice123", "bob45678"
    test.eq(hex(crypt.dhexchange(alice)), "4cc4cd8ea4e58a92")
    test.eq(hex(crypt.dhsecret(crypt.dhexchange(bob), alice)), "023d275dc5b7b30e")
    test.eq(hex(crypt.dhsecret(("\255"):rep(8), ("\254"):rep(8))), "f0965e69ef6643a6")
    test.eq(hex(crypt.hmac64(alice, bob)), "a9ebd8ca9923c4d4")
    test.eq(hex(crypt.hmac64_md5(alice, bob)), "70220898306466b2")
    test.eq(hex(crypt.hashkey(("\255"):rep(100))), "6134a169ab17a61f")
    test.eq(hex(crypt.hmac_hash(alice, "harbour")), "e8aa0dd804fd0afd")
    test.ok(crypt.randomkey() ~= crypt.randomkey())
    test.raises("can't be 0", crypt.dhexchange, ("\0"):rep(8))
    test.raises("need 8 bytes", crypt.hmac64, "short", bob)
    test.eq(hex(require("client.crypt").desencode("8bytekey", "harbour")), "f82b98420122905e")
end)

test.case("DES pads in both modes", function()
    local pkcs7 = crypt.padding.pkcs7
    test.eq(hex(crypt.desencode("8bytekey", "harbour!", pkcs7)), "a5d4672df1fdf78a974620abef5ef24a")
    for _, mode in pairs(crypt.padding) do
        for size = 0, 17 do
            for _, text in ipairs { ("\0"):rep(size), ("\128"):rep(size), ("\1"):rep(size) } do
                local sealed = crypt.desencode("8bytekey", text, mode)
                test.eq(crypt.desdecode("8bytekey", sealed, mode), text)
            end
        end
    end
    test.raises("padding is wrong", crypt.desdecode, "8bytekey", crypt.hexdecode "aa474321f6ffa7e7",
        pkcs7)
    test.raises("length 3", crypt.desdecode, "8bytekey", "abc")
end)

test.case("old module names give the same modules", function()
    for _, name in ipairs { "socket", "cluster", "crypt", "snax", "sharedata", "netpack" } do
        test.ok(require(name) == require("skynet." .. name), name)
    end
end)
