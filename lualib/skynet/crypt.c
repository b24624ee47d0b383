/* skynet.crypt: encodings and SHA-1. The login protocol's part is in crypt_login.c. */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA1() looks its algorithm up, under a lock, every time */
#include "lualib/skynet/crypt.h"

#include "node/base/base.h"

#include <lauxlib.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>

void crypt_xor(char *out, const char *text, size_t size, const char *key, size_t key_size)
{
    size_t done = 0;
    if (sizeof(uint64_t) % key_size == 0) {
        uint64_t wide_key, word;
        for (size_t at = 0; at < sizeof wide_key; at += key_size)
            memcpy((char *)&wide_key + at, key, key_size);
        for (; size - done >= sizeof word; done += sizeof word) {
            memcpy(&word, text + done, sizeof word);
            word ^= wide_key;
            memcpy(out + done, &word, sizeof word);
        }
    }
    for (size_t in_key = 0; done < size; done++) {
        out[done] = (char)(text[done] ^ key[in_key]);
        in_key = in_key + 1 == key_size ? 0 : in_key + 1;
    }
}

void crypt_push_hex(lua_State *L, const void *bytes, size_t size)
{
    luaL_Buffer out;
    sodium_bin2hex(luaL_buffinitsize(L, &out, size * 2 + 1), size * 2 + 1, bytes, size);
    luaL_pushresultsize(&out, size * 2);
}

/* OpenSSL counts in `int`, and base64 grows its input. */
static const unsigned char *check_bytes(lua_State *L, int index, size_t *size)
{
    const char *bytes = luaL_checklstring(L, index, size);
    luaL_argcheck(L, *size <= INT_MAX / 2, index, "1 GiB or longer");
    return (const unsigned char *)bytes;
}

static int xor_str(lua_State *L)
{
    size_t size, key_size;
    const char *text = luaL_checklstring(L, 1, &size);
    const char *key = luaL_checklstring(L, 2, &key_size);
    luaL_argcheck(L, key_size > 0, 2, "the key is empty");
    luaL_Buffer out;
    crypt_xor(luaL_buffinitsize(L, &out, size), text, size, key, key_size);
    luaL_pushresultsize(&out, size);
    return 1;
}

static int hexencode(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    crypt_push_hex(L, bytes, size);
    return 1;
}

static int hexdecode(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_Buffer out;
    unsigned char *bytes = (unsigned char *)luaL_buffinitsize(L, &out, size / 2);
    if (sodium_hex2bin(bytes, size / 2, text, size, NULL, NULL, NULL) != 0)
        return luaL_error(L, "Invalid hex text: it must be pairs of hex digits");
    luaL_pushresultsize(&out, size / 2);
    return 1;
}

static int base64encode(lua_State *L)
{
    size_t size;
    const unsigned char *bytes = check_bytes(L, 1, &size);
    luaL_Buffer out;
    char *text = luaL_buffinitsize(L, &out, (size + 2) / 3 * 4 + 1);
    luaL_pushresultsize(&out, (size_t)EVP_EncodeBlock((unsigned char *)text, bytes, (int)size));
    return 1;
}

/* Line breaks and missing padding are allowed, which OpenSSL's block decoder does not do. */
static int base64decode(lua_State *L)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size, count = 0;
    const char *text = (const char *)check_bytes(L, 1, &size), *at = text;
    size_t room = size + 4;
    luaL_Buffer out;
    unsigned char *bytes = (unsigned char *)luaL_buffinitsize(L, &out, room * 2);
    unsigned char *digits = bytes + room;

    for (size_t run = 1; run > 0;) {
        at += strspn(at, " \t\r\n");
        run = strspn(at, alphabet);
        memcpy(digits + count, at, run);
        count += run;
        at += run;
    }
    at += strspn(at, "= \t\r\n");
    if (at != text + size)
        return luaL_error(L, "Invalid base64 text at byte %I", (lua_Integer)(at - text) + 1);
    memset(digits + count, '=', 3);
    if (count % 4 == 1 || EVP_DecodeBlock(bytes, digits, (int)((count + 3) / 4 * 4)) < 0)
        return luaL_error(L, "Invalid base64 text: it is cut short");
    luaL_pushresultsize(&out, count * 3 / 4);
    return 1;
}

static int sha1(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA_CTX context;
    SHA1_Init(&context);
    SHA1_Update(&context, bytes, size);
    SHA1_Final(digest, &context);
    lua_pushlstring(L, (const char *)digest, sizeof digest);
    return 1;
}

static int hmac_sha1(lua_State *L)
{
    size_t key_size, size;
    const unsigned char *key = check_bytes(L, 1, &key_size), *bytes = check_bytes(L, 2, &size);
    unsigned char digest[SHA_DIGEST_LENGTH];
    if (!HMAC(EVP_sha1(), key, (int)key_size, bytes, size, digest, NULL))
        return luaL_error(L, "OpenSSL refused HMAC-SHA1");
    lua_pushlstring(L, (const char *)digest, sizeof digest);
    return 1;
}

int luaopen_skynet_crypt(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"xor_str", xor_str},           {"hexencode", hexencode},
        {"hexdecode", hexdecode},       {"base64encode", base64encode},
        {"base64decode", base64decode}, {"sha1", sha1},
        {"hmac_sha1", hmac_sha1},       {NULL, NULL},
    };
    luaL_newlib(L, functions);
    crypt_add_login_functions(L);
    return 1;
}

int luaopen_client_crypt(lua_State *L)
{
    return luaopen_skynet_crypt(L);
}
