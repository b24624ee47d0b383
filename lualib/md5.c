/* md5.core, which is also all of md5. */
#define OPENSSL_SUPPRESS_DEPRECATED /* EVP looks its algorithm up, under a lock, every time */
#include "lualib/skynet/crypt.h"
#include "node/base/base.h"

#include <lauxlib.h>
#include <openssl/md5.h>
#include <string.h>

#define DIGEST_SIZE MD5_DIGEST_LENGTH

static void digest_of(char *digest, const char *first, size_t first_size, const char *second,
                      size_t second_size)
{
    MD5_CTX context;
    MD5_Init(&context);
    MD5_Update(&context, first, first_size);
    MD5_Update(&context, second, second_size);
    MD5_Final((unsigned char *)digest, &context);
}

static int sum(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    char digest[DIGEST_SIZE];
    digest_of(digest, text, size, "", 0);
    lua_pushlstring(L, digest, sizeof digest);
    return 1;
}

static int sumhexa(lua_State *L)
{
    sum(L);
    crypt_push_hex(L, lua_tostring(L, -1), DIGEST_SIZE);
    return 1;
}

static int hmacmd5(lua_State *L)
{
    char digest[DIGEST_SIZE];
    crypt_hmac(L, 2, 1, digest_of, digest, sizeof digest);
    crypt_push_hex(L, digest, sizeof digest);
    return 1;
}

static int exor(lua_State *L)
{
    size_t size, other_size;
    const char *text = luaL_checklstring(L, 1, &size);
    const char *other = luaL_checklstring(L, 2, &other_size);
    luaL_argcheck(L, size == other_size, 2, "lengths must be equal");
    luaL_Buffer out;
    crypt_xor(luaL_buffinitsize(L, &out, size), text, size, other, MAX_OF(size, 1));
    luaL_pushresultsize(&out, size);
    return 1;
}

/* Cipher feedback: a block is XORed with MD5(the enciphered block before it, then the key at index
 * 2), and the seed, filled out with zeros, comes before the first. Pushes the result. */
static void push_feedback(lua_State *L, const char *text, size_t size, const char *seed,
                          size_t seed_size, bool enciphering)
{
    size_t key_size;
    const char *key = luaL_checklstring(L, 2, &key_size);
    char first[DIGEST_SIZE] = {0}, pad[DIGEST_SIZE];
    const char *previous = memcpy(first, seed, seed_size);
    luaL_Buffer buffer;
    char *out = luaL_buffinitsize(L, &buffer, size);
    for (size_t at = 0; at < size; at += DIGEST_SIZE) {
        digest_of(pad, previous, DIGEST_SIZE, key, key_size);
        crypt_xor(out + at, text + at, MIN_OF(size - at, DIGEST_SIZE), pad, DIGEST_SIZE);
        previous = (enciphering ? out : text) + at;
    }
    luaL_pushresultsize(&buffer, size);
}

/* The result is the seed's size in one byte, the seed, and the enciphered text. */
static int encipher(lua_State *L)
{
    char fresh[8];
    size_t size, seed_size = sizeof fresh;
    const char *text = luaL_checklstring(L, 1, &size), *seed = fresh;
    if (lua_isnoneornil(L, 3))
        crypt_random(fresh, sizeof fresh);
    else
        seed = luaL_checklstring(L, 3, &seed_size);
    luaL_argcheck(L, seed_size <= DIGEST_SIZE, 3, "seed too long (> 16)");
    lua_settop(L, 3);
    lua_pushlstring(L, &(char){(char)seed_size}, 1);
    lua_pushlstring(L, seed, seed_size);
    push_feedback(L, text, size, seed, seed_size, true);
    lua_concat(L, 3);
    return 1;
}

static int decipher(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    size_t seed_size = (unsigned char)text[0];
    luaL_argcheck(L, seed_size < size && seed_size <= DIGEST_SIZE, 1, "not made by md5.crypt");
    push_feedback(L, text + 1 + seed_size, size - 1 - seed_size, text + 1, seed_size, false);
    return 1;
}

int luaopen_md5_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"sum", sum},        {"sumhexa", sumhexa},  {"hmacmd5", hmacmd5}, {"exor", exor},
        {"crypt", encipher}, {"decrypt", decipher}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
