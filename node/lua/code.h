/* One version of a compiled file, for code_cache.c and loaded.c. It is constant once the cache has
 * it, and counted, so any thread may use it. */
#ifndef NODE_LUA_CODE_H
#define NODE_LUA_CODE_H
#include "node/lua/chunk.h"
#include "node/lua/host.h"

struct code {
    _Atomic size_t references;
    lua_Integer version; /* no other code has the same */
    bool was_binary;
    char *path;
    uint32_t path_hash;
    struct buffer text; /* for a reload to compare with */
    struct chunk chunk;
    struct chunk maker; /* empty unless the node has pools and the file was text */
};

/* What the cache has for the path, which the caller releases; or NULL. */
struct code *code_find(const char *path);
void code_release(struct code *code);

/* In the service's turn. `replaces` means that nothing of an earlier version is left running. */
void loaded_note(struct host *host, struct code *code, bool replaces);
void loaded_count_copy(struct host *host, size_t bytes);

#endif
