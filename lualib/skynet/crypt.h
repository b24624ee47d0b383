/* What the digest modules and WebSocket framing share. Any thread. */
#ifndef LUALIB_SKYNET_CRYPT_H
#define LUALIB_SKYNET_CRYPT_H
#include <lua.h>
#include <stddef.h>

/* A loop over exactly so many bytes becomes vector instructions. */
#define STRIDE 16

/* Secure random bytes, up to CRYPT_RANDOM_MAX at a time. */
#define CRYPT_RANDOM_MAX 256
void crypt_random(void *bytes, size_t size);

/* Writes `text` XOR the repeated `key`, which is not empty. `out` overlaps neither. */
void crypt_xor(char *out, const char *text, size_t size, const char *key, size_t key_size);

/* MD5 or SHA-1 of two pieces, one after the other. `digest` may be one of them. */
typedef void crypt_digest(char *digest, const char *first, size_t first_size, const char *second,
                          size_t second_size);

/* RFC 2104, of two arguments. Can raise. OpenSSL's takes ten times as long for a short text. */
void crypt_hmac(lua_State *L, int key_index, int text_index, crypt_digest *hash, char *digest,
                size_t digest_size);

/* Pushes the bytes as lower-case hex. Can raise. */
void crypt_push_hex(lua_State *L, const void *bytes, size_t size);

/* These add their file's functions to the table on top of the stack. */
void crypt_add_text_functions(lua_State *L);
void crypt_add_login_functions(lua_State *L);

#endif
