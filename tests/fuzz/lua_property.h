/* Lets a fuzzer state its property in Lua, over the built-in modules that need no service. */
#ifndef TESTS_FUZZ_LUA_PROPERTY_H
#define TESTS_FUZZ_LUA_PROPERTY_H
#include "node/builtin.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline int find_builtin(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    const char *path = lua_pushfstring(L, "lualib/%s.lua", luaL_gsub(L, name, ".", "/"));
    const struct builtin_file *file = builtin_find_file(path);
    if (file)
        luaL_loadbuffer(L, file->bytes, (size_t)(file->end - file->bytes), path);
    else
        lua_pushcfunction(L, builtin_find_library(name));
    return 1;
}

/* The file returns a function of the input, which raises when the property does not hold. */
static inline int check_property(const char *path, const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaL_openlibs(L);
        luaL_loadstring(L, "package.searchers[2] = ... return dofile((select(2, ...)))");
        lua_pushcfunction(L, find_builtin);
        lua_pushstring(L, path);
        lua_call(L, 2, 1);
    }
    lua_pushvalue(L, 1);
    lua_pushlstring(L, (const char *)data, size);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) {
        fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
        abort();
    }
    /* Garbage that outlived the run would send libFuzzer through the heap in search of a leak. */
    lua_gc(L, LUA_GCCOLLECT);
    return 0;
}

#endif
