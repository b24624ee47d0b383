/* Finding modules and loading files. A module is looked for in this order: among those that are
 * always ours; with package.searchers, and so on the user's paths; among our others; under its old
 * name; where the system keeps Lua modules; and as what its path would have found in skynet's tree.
 */
#include "node/base/search_path.h"
#include "node/lua/code_cache.h"
#include "node/lua/runtime.h"

#include <lualib.h>

#define SKYNET_FOLDER "lualib/skynet/"
#define WRONG_LUA "; C modules must be built against the Lua that skyharbor uses (" LUA_RELEASE ")"

enum {
    NAME = 1,
    LOADED,
    LOADER,
    ORIGIN
};

/* What a stock state starts with. Constant once the node has started. */
static struct {
    const char *path, *cpath;
    lua_CFunction search_c_files;
} system_lua;

void search_configure(void)
{
    lua_State *L = luaL_newstate();
    luaL_requiref(L, LUA_LOADLIBNAME, luaopen_package, 0);
    lua_getfield(L, 1, "path");
    system_lua.path = must_strdup(lua_tostring(L, -1));
    lua_getfield(L, 1, "cpath");
    system_lua.cpath = must_strdup(lua_tostring(L, -1));
    lua_getfield(L, 1, "searchers");
    lua_rawgeti(L, -1, 3);
    system_lua.search_c_files = lua_tocfunction(L, -1);
    lua_close(L);
}

static int load_file(lua_State *L)
{
    bool has_environment = !lua_isnone(L, 3);
    const char *path = luaL_optstring(L, 1, NULL);
    size_t prefix_size = strlen(CODE_BUILTIN_PREFIX);
    const struct builtin_file *builtin = NULL;
    if (path && strncmp(path, CODE_BUILTIN_PREFIX, prefix_size) == 0)
        builtin = builtin_find_file(path + prefix_size);
    if (builtin) {
        code_cache_load_builtin(L, builtin);
        host_of(L)->has_loaded_builtin = true;
    } else if (code_cache_load(L, path, luaL_optstring(L, 2, NULL)) != LUA_OK) {
        lua_pushnil(L);
        lua_insert(L, -2);
        return 2;
    }
    if (has_environment) {
        lua_pushvalue(L, 3);
        if (!lua_setupvalue(L, -2, 1))
            lua_pop(L, 1);
    }
    return 1;
}

static int do_file(lua_State *L)
{
    if (code_cache_load(L, luaL_optstring(L, 1, NULL), NULL) != LUA_OK)
        return lua_error(L);
    return host_tail_call(L, 0);
}

/* Pushes a chunk and its file and returns 2, or else pushes the files that it tried. */
static int search_lua_path(lua_State *L, const char *name, const char *path)
{
    const char *stem = luaL_gsub(L, name, ".", "/");
    struct search_path search;
    for (search.rest = path; search_path_next(&search, stem);) {
        if (!code_cache_can_read(L, search.file))
            continue;
        if (host_load_file(L, search.file) != LUA_OK)
            return luaL_error(L, "error loading module '%s' from file '%s':\n\t%s", name,
                              search.file, lua_tostring(L, -1));
        lua_pushstring(L, search.file);
        return 2;
    }
    luaL_Buffer tried;
    luaL_buffinit(L, &tried);
    for (search.rest = path; search_path_next(&search, stem); luaL_addchar(&tried, '\'')) {
        luaL_addstring(&tried, luaL_bufflen(&tried) ? "\n\tno file '" : "no file '");
        luaL_addstring(&tried, search.file);
    }
    luaL_pushresult(&tried);
    return 1;
}

static int search_lua_files(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    slot_push(L, host_of(L), SLOT_PACKAGE);
    if (lua_getfield(L, -1, "path") != LUA_TSTRING)
        return luaL_error(L, "'package.path' must be a string");
    return search_lua_path(L, name, lua_tostring(L, -1));
}

/* Each of these leaves a loader and its origin on top and returns true, or leaves anything. */

static bool find_builtin(lua_State *L, const char *name)
{
    lua_CFunction open = builtin_find_library(name);
    if (open) {
        lua_pushcfunction(L, open);
    } else {
        const char *stem = luaL_gsub(L, name, ".", "/");
        const struct builtin_file *file =
            builtin_find_file(lua_pushfstring(L, "lualib/%s.lua", stem));
        if (!file && !(file = builtin_find_file(lua_pushfstring(L, "lualib/%s/init.lua", stem))))
            return false;
        code_cache_load_builtin(L, file);
    }
    lua_pushliteral(L, ":builtin:");
    return true;
}

static bool is_always_ours(const char *name)
{
    return strcmp(name, "skynet") == 0 || strncmp(name, "skynet.", strlen("skynet.")) == 0 ||
           builtin_find_library(name);
}

/* Calls the searcher on top, and adds what it has tried to the text at LOADER. */
static bool try_searcher(lua_State *L)
{
    lua_pushvalue(L, NAME);
    if (lua_pcall(L, 1, 2, 0) != LUA_OK) {
        if (lua_type(L, -1) == LUA_TSTRING && strstr(lua_tostring(L, -1), "undefined symbol")) {
            lua_pushliteral(L, WRONG_LUA);
            lua_concat(L, 2);
        }
        lua_error(L);
    }
    if (lua_isfunction(L, -2))
        return true;
    if (lua_isstring(L, -2)) {
        lua_pushfstring(L, "%s\n\t%s", lua_tostring(L, LOADER), lua_tostring(L, -2));
        lua_replace(L, LOADER);
    }
    lua_pop(L, 2);
    return false;
}

static bool find_with_searchers(lua_State *L, const struct host *host)
{
    slot_push(L, host, SLOT_PACKAGE);
    if (lua_getfield(L, -1, "searchers") != LUA_TTABLE)
        luaL_error(L, "'package.searchers' must be a table");
    for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++) {
        if (try_searcher(L))
            return true;
    }
    return false;
}

/* The origin of an alias is the module's present name. */
static int load_alias(lua_State *L)
{
    host_require(L, lua_tostring(L, 2));
    return 1;
}

static bool find_alias(lua_State *L, const char *name)
{
    host_require(L, "skynet.aliases");
    if (lua_getfield(L, -1, name) != LUA_TSTRING)
        return false;
    lua_pushcfunction(L, load_alias);
    lua_insert(L, -2);
    return true;
}

/* Ours, if there is one in the place that `file` has under a folder "lualib". */
static bool find_counterpart(lua_State *L, const char *file)
{
    const char *place = NULL;
    for (const char *at = file; (at = strstr(at, "lualib/")); at++)
        place = at;
    if (!place)
        return false;
    const char *stem = place + strlen("lualib/");
    lua_pushcfunction(L, load_alias);
    const char *name = luaL_gsub(L, lua_pushlstring(L, stem, strcspn(stem, ".")), "/", ".");
    lua_remove(L, -2);
    if (builtin_find_file(place) || builtin_find_library(name))
        return true;
    lua_pop(L, 2);
    return false;
}

static const char *push_package_path(lua_State *L, const struct host *host)
{
    slot_push(L, host, SLOT_PACKAGE);
    return lua_getfield(L, -1, "path") == LUA_TSTRING ? lua_tostring(L, -1) : "";
}

/* "skynet/cluster", or "cluster" on a path into skynet's folder, would be skynet's own file. */
static bool find_by_other_spelling(lua_State *L, const struct host *host, const char *name)
{
    if (strncmp(name, "skynet/", strlen("skynet/")) == 0)
        return find_counterpart(L, lua_pushfstring(L, "lualib/%s.lua", name));
    struct search_path search;
    search.rest = push_package_path(L, host);
    if (!strstr(search.rest, SKYNET_FOLDER))
        return false;
    for (const char *stem = luaL_gsub(L, name, ".", "/"); search_path_next(&search, stem);) {
        if (code_cache_can_read(L, search.file))
            return strstr(search.file, SKYNET_FOLDER) && find_counterpart(L, search.file);
    }
    return false;
}

/* Such as "websocket", on a path into the folder "http" of a tree that is gone. */
static bool find_in_lost_tree(lua_State *L, const struct host *host, const char *name)
{
    struct search_path search;
    search.rest = push_package_path(L, host);
    for (const char *stem = luaL_gsub(L, name, ".", "/"); search_path_next(&search, stem);) {
        if (find_counterpart(L, search.file))
            return true;
    }
    return false;
}

static bool find_in_system(lua_State *L, const char *name)
{
    if (search_lua_path(L, name, system_lua.path) == 2)
        return true;
    /* The stock searcher of C modules reads its path from a table in its upvalue. */
    lua_createtable(L, 0, 1);
    lua_pushstring(L, system_lua.cpath);
    lua_setfield(L, -2, "cpath");
    lua_pushcclosure(L, system_lua.search_c_files, 1);
    return try_searcher(L);
}

static bool find_anywhere(lua_State *L, struct host *host, const char *name)
{
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    return find_by_other_spelling(L, host, name) || find_with_searchers(L, host) ||
           find_builtin(L, name) || find_alias(L, name) || find_in_system(L, name) ||
           find_in_lost_tree(L, host, name);
}

void search_module(lua_State *L, struct host *host)
{
    const char *name = lua_tostring(L, NAME);
    lua_pushliteral(L, "");
    lua_pushnil(L);
    if (!(is_always_ours(name) && find_builtin(L, name)) && !find_anywhere(L, host, name))
        luaL_error(L, "module '%s' not found:%s", name, lua_tostring(L, LOADER));
    lua_copy(L, -2, LOADER);
    lua_copy(L, -1, ORIGIN);
    lua_settop(L, ORIGIN);
}

void search_open_c_module(lua_State *L)
{
    lua_pushvalue(L, LOADER);
    lua_pushvalue(L, NAME);
    lua_pushvalue(L, ORIGIN);
    if (lua_pcall(L, 2, 1, 0) == LUA_OK)
        return;
    /* A module for another Lua may fail in any way before it checks the version, as lpeg does. */
    const char *file = lua_tostring(L, ORIGIN);
    if (lua_type(L, -1) == LUA_TSTRING && file && strstr(file, ".so"))
        luaL_error(L, "error loading module '%s' from file '%s': %s" WRONG_LUA,
                   lua_tostring(L, NAME), file, lua_tostring(L, -1));
    lua_error(L);
}

void search_open(lua_State *L)
{
    lua_pushglobaltable(L);
    luaL_setfuncs(
        L,
        (luaL_Reg[]){
            {"require", require_module}, {"loadfile", load_file}, {"dofile", do_file}, {0}},
        0);
    lua_getfield(L, -1, "package");
    lua_getfield(L, -1, "searchers");
    lua_pushcfunction(L, search_lua_files);
    lua_rawseti(L, -2, 2);
    lua_pop(L, 3);
}
