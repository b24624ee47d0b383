/* How Lua values are laid out in msgpack, beyond the obvious. docs/values.md has it in words. */
#ifndef NODE_CODEC_FORMAT_H
#define NODE_CODEC_FORMAT_H
#include "node/codec/reader.h"

#include <lauxlib.h>

/* Tables within tables, counting the outermost. */
#define CODEC_MAX_DEPTH 200

enum extension_type {
    EXTENSION_POINTER = 0,
    EXTENSION_FROZEN = 1,   /* see node/shared/frozen.h */
    EXTENSION_FUNCTION = 2, /* see node/shared/function.h */
};

/* A light userdata. Only the process that packed it reads it, so it is in that one's byte order. */
struct packed_pointer {
    uint64_t incarnation;
    uint64_t address;
};

/* As codec_pack_block(), for a snapshot that stays on this node: it takes functions too. */
void *codec_pack_with_functions(lua_State *L, int first, size_t *size);

struct packed_pointer codec_pointer(lua_State *L, int index);

/* How many of the first keys of a map are 1, 2, 3 and so on. `ahead` is just past its header. */
uint32_t codec_count_positions(struct reader ahead, uint32_t count);

/* On the thread that holds `L`, which has a free slot. Pushes any item but an array or a map.
 * Raises for an extension that means nothing in this process. */
void codec_push_scalar(lua_State *L, const struct item *item);

/* Adds the key at an absolute `index` to a path such as `a.b[1]`, calling no metamethod of it. */
void codec_add_key(luaL_Buffer *path, int index, bool first);

#endif
