/* A Lua state is nothing but the blocks that its allocator gave out. With a list of those, the
 * words that point into one are known by their value alone, as a conservative collector knows them.
 * That needs no knowledge of Lua's structures. One thread at a time. */
#ifndef NODE_LUA_BLOCKS_H
#define NODE_LUA_BLOCKS_H
#include "node/base/buffer.h"

#include <lua.h>

/* Enough for Lua's own objects, and what the userdata of the io library need. */
#define BLOCK_ALIGNMENT sizeof(void *)

struct block {
    char *start; /* zeros follow its bytes, up to its padded size */
    size_t size;
    size_t kind;   /* of object, as Lua tells its allocator; 0 for an array */
    size_t offset; /* if all lay end to end, oldest first */
};

/* All zero at first. The rest is set by blocks_index(). */
struct blocks {
    struct buffer list;
    const struct block *oldest_first;
    struct block *by_address;
    size_t count;
};

static inline size_t block_padded(size_t size)
{
    return (size + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
}

/* A state whose blocks are listed. It is never closed: blocks_free() frees it. */
lua_State *blocks_new_state(struct blocks *blocks);
/* The state must not be used after this. */
void blocks_index(struct blocks *blocks);
/* The block that the word at `word` points into, or to the end of; or NULL. */
const struct block *blocks_target(const struct blocks *blocks, const void *word);
void blocks_free(struct blocks *blocks);

#endif
