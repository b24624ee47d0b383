/* skynet.crypt: XOR, SHA-1 and HMAC. The rest is in crypt_text.c and crypt_login.c. */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA1() looks its algorithm up, under a lock, every time */
#include "lualib/skynet/crypt.h"

#include "node/base/base.h"

#include <lauxlib.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>

#define PAD_CAPACITY 1024
#define HMAC_BLOCK 64

void crypt_random(void *bytes, size_t size)
{
    /* Drawn in batches, since a draw is a system call. */
    static _Thread_local char batch[CRYPT_RANDOM_MAX];
    static _Thread_local size_t left;
    if (left < size) {
        randombytes_buf(batch, sizeof batch);
        left = sizeof batch;
    }
    left -= size;
    memcpy(bytes, batch + left, size);
}

static ALWAYS_INLINE void xor_run(char *restrict out, const char *restrict text,
                                  const char *restrict pad, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(text[i] ^ pad[i]);
}

void crypt_xor(char *out, const char *text, size_t size, const char *key, size_t key_size)
{
    char pad[PAD_CAPACITY];
    if (key_size < MIN_OF(size, PAD_CAPACITY / 2)) {
        key = memcpy(pad, key, key_size);
        for (; key_size < MIN_OF(size, PAD_CAPACITY / 2); key_size *= 2)
            memcpy(pad + key_size, pad, key_size);
    }
    for (size_t done = 0; done < size; done += key_size) {
        size_t at = 0, run = MIN_OF(size - done, key_size);
        for (; run - at >= STRIDE; at += STRIDE)
            xor_run(out + done + at, text + done + at, key + at, STRIDE);
        xor_run(out + done + at, text + done + at, key + at, run - at);
    }
}

void crypt_hmac(lua_State *L, int key_index, int text_index, crypt_digest *hash, char *digest,
                size_t digest_size)
{
    size_t key_size, size;
    const char *key = luaL_checklstring(L, key_index, &key_size);
    const char *text = luaL_checklstring(L, text_index, &size);
    char block[HMAC_BLOCK] = {0}, inner[HMAC_BLOCK], outer[HMAC_BLOCK];
    if (key_size > HMAC_BLOCK)
        hash(block, key, key_size, "", 0);
    else
        memcpy(block, key, key_size);
    for (size_t i = 0; i < HMAC_BLOCK; i++) {
        inner[i] = (char)(block[i] ^ 0x36);
        outer[i] = (char)(block[i] ^ 0x5c);
    }
    hash(digest, inner, HMAC_BLOCK, text, size);
    hash(digest, outer, HMAC_BLOCK, digest, digest_size);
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

static void sha1_of(char *digest, const char *first, size_t first_size, const char *second,
                    size_t second_size)
{
    SHA_CTX context;
    SHA1_Init(&context);
    SHA1_Update(&context, first, first_size);
    SHA1_Update(&context, second, second_size);
    SHA1_Final((unsigned char *)digest, &context);
}

static int sha1(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    char digest[SHA_DIGEST_LENGTH];
    sha1_of(digest, bytes, size, "", 0);
    lua_pushlstring(L, digest, sizeof digest);
    return 1;
}

static int hmac_sha1(lua_State *L)
{
    char digest[SHA_DIGEST_LENGTH];
    crypt_hmac(L, 1, 2, sha1_of, digest, sizeof digest);
    lua_pushlstring(L, digest, sizeof digest);
    return 1;
}

int luaopen_skynet_crypt(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"xor_str", xor_str},
        {"sha1", sha1},
        {"hmac_sha1", hmac_sha1},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    crypt_add_text_functions(L);
    crypt_add_login_functions(L);
    return 1;
}

int luaopen_client_crypt(lua_State *L)
{
    return luaopen_skynet_crypt(L);
}
