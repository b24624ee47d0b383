/* Lua files, compiled once for the node. A file stays as it was first read until the cache forgets
 * it. The functions that take `L` belong to its service's turn; the others to any thread. */
#ifndef NODE_LUA_CODE_CACHE_H
#define NODE_LUA_CODE_CACHE_H
#include "node/builtin.h"
#include "node/lua/host.h"

/* What the names of built-in files start with. */
#define CODE_BUILTIN_PREFIX "skyharbor:"

struct vm;

/* As luaL_loadfilex(). */
int code_cache_load(lua_State *L, const char *path, const char *mode);
/* Pushes the chunk, or raises. */
void code_cache_load_builtin(lua_State *L, const struct builtin_file *file);
/* Whether loading would find something, here or on disk. */
bool code_cache_can_read(lua_State *L, const char *path);

/* One file, or all for NULL. Its code is freed when the last state that runs it has closed. */
void code_cache_forget(const char *path);

/* ---- For reloading */

/* A file of the program's, as a service loaded it. The pointers are good in that service's turn. */
struct loaded_file {
    const char *path, *text;
    size_t text_size;
    lua_Integer version;
    bool is_mixed; /* the service has also loaded another version, by itself */
};

/* Files come in no particular order. False means that `index` is past the last. */
bool code_cache_loaded_file(const struct host *host, size_t index, struct loaded_file *file);
/* Makes `text` what the cache has for the path, and returns its version. Can raise. */
lua_Integer code_cache_install(lua_State *L, const char *path, const char *text, size_t size);
/* Notes that the service's functions from that file are now of this version. */
void code_cache_adopt(struct host *host, const char *path, lua_Integer version);

/* Once the state has closed. */
void code_cache_release_all(struct vm *vm);

#endif
