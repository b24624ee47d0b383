/* A Lua state with its libraries open, kept so that each new state can start as a copy of it.
 * Copying takes a tenth of the time that opening the libraries does. An image is constant once it
 * is made, and is never freed. */
#ifndef NODE_LUA_IMAGE_H
#define NODE_LUA_IMAGE_H
#include "node/base/base.h"

#include <lua.h>

struct image {
    char *bytes;
    size_t size;
    size_t lua_bytes; /* as Lua counts them */
    size_t state_at;
    uint32_t *pointers; /* the offsets of the words that hold offsets */
    size_t pointer_count;
};

/* `prepare` fills a new state. It must not make a table whose key is an object other than a string,
 * since those are placed by their address. */
void image_make(struct image *image, void (*prepare)(lua_State *L));

/* Any thread. Builds a state in `block`, which has the image's size and must outlast it. The caller
 * gives it an allocator at once, which must not pass any address within the block to free(). */
lua_State *image_copy(const struct image *image, char *block);

#endif
