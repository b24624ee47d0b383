/* What the digest modules and WebSocket framing share. Any thread. */
#ifndef LUALIB_SKYNET_CRYPT_H
#define LUALIB_SKYNET_CRYPT_H
#include <lua.h>
#include <stddef.h>

/* Writes `size` bytes of `text` XOR the repeated `key`, which is not empty. `out` may be `text`. */
void crypt_xor(char *out, const char *text, size_t size, const char *key, size_t key_size);

/* Pushes the bytes as lower-case hex. Can raise. */
void crypt_push_hex(lua_State *L, const void *bytes, size_t size);

/* Adds the primitives of skynet's login protocol to the table on top of the stack. */
void crypt_add_login_functions(lua_State *L);

#endif
