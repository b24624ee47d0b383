/* The 64-bit primitives of skynet's login protocol. They are weak by today's measure, but game
 * clients carry their own copies, so every output bit is fixed. Numbers are little-endian. */
#define OPENSSL_SUPPRESS_DEPRECATED /* EVP has no bare MD5 block, and DES only as a plug-in */
#include "lualib/skynet/crypt.h"

#include "node/base/base.h"

#include <endian.h>
#include <lauxlib.h>
#include <openssl/des.h>
#include <openssl/md5.h>
#include <string.h>

#define BLOCK sizeof(uint64_t)
#define DH_PRIME (UINT64_MAX - 58)
#define DH_GENERATOR 5

enum padding {
    PADDING_ISO7816_4,
    PADDING_PKCS7
};

static const char *check_block(lua_State *L, int index)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, index, &size);
    if (size != BLOCK)
        luaL_argerror(L, index, lua_pushfstring(L, "need 8 bytes, got %I", (lua_Integer)size));
    return bytes;
}

static uint64_t check_number(lua_State *L, int index)
{
    uint64_t number;
    memcpy(&number, check_block(L, index), BLOCK);
    return le64toh(number);
}

static uint64_t check_nonzero(lua_State *L, int index)
{
    uint64_t number = check_number(L, index);
    luaL_argcheck(L, number != 0, index, "can't be 0");
    return number;
}

static int return_number(lua_State *L, uint64_t number)
{
    number = htole64(number);
    lua_pushlstring(L, (const char *)&number, BLOCK);
    return 1;
}

static uint64_t join_halves(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* ---- Key agreement */

static int randomkey(lua_State *L)
{
    uint64_t key = 0;
    while (key == 0)
        crypt_random(&key, sizeof key);
    return return_number(L, key);
}

static uint64_t dh_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1)
            result = (uint64_t)((__uint128_t)result * base % DH_PRIME);
        base = (uint64_t)((__uint128_t)base * base % DH_PRIME);
    }
    return result;
}

static int dhexchange(lua_State *L)
{
    return return_number(L, dh_power(DH_GENERATOR, check_nonzero(L, 1)));
}

static int dhsecret(lua_State *L)
{
    uint64_t theirs = check_nonzero(L, 1);
    return return_number(L, dh_power(theirs, check_nonzero(L, 2)));
}

/* ---- Hashes */

/* Bernstein's hash in the low half, and Sobel's in the high. */
static uint64_t hash_argument(lua_State *L, int index)
{
    size_t size;
    const unsigned char *text = (const unsigned char *)luaL_checklstring(L, index, &size);
    uint32_t low = 5381, high = 1315423911;
    for (const unsigned char *end = text + size; text < end; text++) {
        low = low * 33 + *text;
        high ^= high * 32 + high / 4 + *text;
    }
    return join_halves(high, low);
}

/* The 64 steps of MD5 over one block, without the addition of the initial state that ends them. */
static uint64_t mix(uint64_t first, uint64_t second)
{
    uint64_t block[MD5_CBLOCK / BLOCK];
    for (size_t i = 0; i < COUNT_OF(block); i++) {
        uint64_t number = i % 2 ? second : first;
        block[i] = htole64(number << 32 | number >> 32);
    }
    MD5_CTX start, end;
    MD5_Init(&start);
    end = start;
    MD5_Transform(&end, (const unsigned char *)block);
    return join_halves((end.A - start.A) ^ (end.B - start.B),
                       (end.C - start.C) ^ (end.D - start.D));
}

static int hashkey(lua_State *L)
{
    return return_number(L, hash_argument(L, 1));
}

static int hmac64(lua_State *L)
{
    uint64_t challenge = check_number(L, 1);
    return return_number(L, mix(challenge, check_number(L, 2)));
}

static int hmac_hash(lua_State *L)
{
    uint64_t key = check_number(L, 1);
    return return_number(L, mix(hash_argument(L, 2), key));
}

static int hmac64_md5(lua_State *L)
{
    const char *first = check_block(L, 1), *second = check_block(L, 2);
    /* The pair three times, with MD5's own padding: a set bit, and the length in bits. */
    uint64_t block[MD5_CBLOCK / BLOCK] = {[6] = htole64(0x80), [7] = htole64(6 * BLOCK * 8)};
    for (int i = 0; i < 6; i++)
        memcpy(&block[i], i % 2 ? second : first, BLOCK);
    MD5_CTX state;
    MD5_Init(&state);
    MD5_Transform(&state, (const unsigned char *)block);
    return return_number(L, join_halves(state.B ^ state.D, state.A ^ state.C));
}

/* ---- DES, block by block. The arguments are key, text and padding. */

static enum padding check_padding(lua_State *L)
{
    lua_Integer mode = luaL_optinteger(L, 3, PADDING_ISO7816_4);
    luaL_argcheck(L, mode == PADDING_ISO7816_4 || mode == PADDING_PKCS7, 3, "Invalid padding mode");
    return (enum padding)mode;
}

static void write_padding(char *at, size_t count, enum padding mode)
{
    memset(at, mode == PADDING_PKCS7 ? (int)count : 0, count);
    if (mode == PADDING_ISO7816_4)
        *at = (char)0x80;
}

static void run_des(const char *key, char *bytes, size_t size, int direction)
{
    DES_key_schedule schedule;
    DES_set_key_unchecked((const_DES_cblock *)key, &schedule);
    for (size_t at = 0; at < size; at += BLOCK) {
        DES_cblock *block = (DES_cblock *)(bytes + at);
        DES_ecb_encrypt(block, block, &schedule, direction);
    }
}

static int desencode(lua_State *L)
{
    size_t size;
    const char *key = check_block(L, 1), *text = luaL_checklstring(L, 2, &size);
    enum padding mode = check_padding(L);
    size_t count = BLOCK - size % BLOCK;
    luaL_Buffer out;
    char *bytes = memcpy(luaL_buffinitsize(L, &out, size + count), text, size);
    write_padding(bytes + size, count, mode);
    run_des(key, bytes, size + count, DES_ENCRYPT);
    luaL_pushresultsize(&out, size + count);
    return 1;
}

static int desdecode(lua_State *L)
{
    size_t size;
    const char *key = check_block(L, 1), *text = luaL_checklstring(L, 2, &size);
    enum padding mode = check_padding(L);
    if (size == 0 || size % BLOCK != 0)
        return luaL_error(L, "Invalid des crypt text length %I", (lua_Integer)size);
    luaL_Buffer out;
    char *bytes = memcpy(luaL_buffinitsize(L, &out, size), text, size);
    run_des(key, bytes, size, DES_DECRYPT);
    for (size_t count = 1; count <= BLOCK; count++) {
        char padding[BLOCK];
        write_padding(padding, count, mode);
        if (memcmp(bytes + size - count, padding, count) == 0) {
            luaL_pushresultsize(&out, size - count);
            return 1;
        }
    }
    return luaL_error(L, "Invalid des crypt text: the key or the padding is wrong");
}

void crypt_add_login_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"randomkey", randomkey},   {"dhexchange", dhexchange},
        {"dhsecret", dhsecret},     {"hashkey", hashkey},
        {"hmac64", hmac64},         {"hmac_hash", hmac_hash},
        {"hmac64_md5", hmac64_md5}, {"desencode", desencode},
        {"desdecode", desdecode},   {NULL, NULL},
    };
    luaL_setfuncs(L, functions, 0);
    lua_createtable(L, 0, 2);
    lua_pushinteger(L, PADDING_ISO7816_4);
    lua_setfield(L, -2, "iso7816_4");
    lua_pushinteger(L, PADDING_PKCS7);
    lua_setfield(L, -2, "pkcs7");
    lua_setfield(L, -2, "padding");
}
