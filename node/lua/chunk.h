/* A compiled file, whose instructions and line tables any number of Lua states can use in place.
 * It is constant once it is made, so any thread may load it. */
#ifndef NODE_LUA_CHUNK_H
#define NODE_LUA_CHUNK_H
#include "node/base/buffer.h"

#include <lua.h>

/* All zero is none. */
struct chunk {
    struct buffer bytecode;
    struct buffer lent, loans; /* the arrays that states share, and where each belongs */
    size_t borrower_count;
};

/* As luaL_loadbuffer(), in a state of its own, so that the compiler's garbage is gone at once and
 * counts against no service. */
bool chunk_compile(struct chunk *chunk, const char *text, size_t size, const char *name);

/* As luaL_loadbuffer(). A chunk that is loaded in place must outlast the state, whose allocator
 * must ignore the release of what chunk_lent() knows. */
int chunk_load(const struct chunk *chunk, lua_State *L, bool in_place);

/* Lent arrays lie halfway between the addresses that malloc() gives to blocks of their size. */
#define CHUNK_LENT_SHIFT (_Alignof(max_align_t) / 2)

static inline bool chunk_lent(const void *block, size_t size)
{
    return (uintptr_t)block & CHUNK_LENT_SHIFT && size >= 2 * CHUNK_LENT_SHIFT;
}

void chunk_free(struct chunk *chunk);

#endif
