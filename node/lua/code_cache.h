/* Lua files, compiled once for the node. A file stays as it was first read until the cache forgets
 * it. The functions that take `L` belong to its service's turn; the others to any thread. */
#ifndef NODE_LUA_CODE_CACHE_H
#define NODE_LUA_CODE_CACHE_H
#include "node/builtin.h"
#include "node/lua/host.h"

struct vm;

/* As luaL_loadfilex(). */
int code_cache_load(lua_State *L, const char *path, const char *mode);
/* Pushes the chunk, or raises. */
void code_cache_load_builtin(lua_State *L, const struct builtin_file *file);
/* Whether loading would find something, here or on disk. */
bool code_cache_can_read(lua_State *L, const char *path);

/* One file, or all for NULL. Its code is freed when the last state that runs it has closed. */
void code_cache_forget(const char *path);

/* Once the state has closed. */
void code_cache_release_all(struct vm *vm);

#endif
