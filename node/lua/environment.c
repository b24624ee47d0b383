#include "node/lua/environment.h"

static int search_preload(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    slot_push(L, host_of(L), SLOT_PACKAGE);
    if (lua_getfield(L, -1, "preload") != LUA_TTABLE || lua_getfield(L, -1, name) == LUA_TNIL) {
        lua_pushfstring(L, "no field package.preload['%s']", name);
        return 1;
    }
    lua_pushliteral(L, ":preload:");
    return 2;
}

/* Runs the stock searcher in upvalue 1 on the service's `cpath`, by way of the model's. */
static int search_as_service(lua_State *L)
{
    lua_settop(L, 1);
    lua_getupvalue(L, lua_upvalueindex(1), 1);
    slot_push(L, host_of(L), SLOT_PACKAGE);
    lua_getfield(L, -1, "cpath");
    lua_setfield(L, 2, "cpath");
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    return host_tail_call(L, 1);
}

void environment_prepare(struct environment_model *model, lua_State *L)
{
    int top = lua_gettop(L);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "searchers");
    lua_pushcfunction(L, search_preload);
    lua_rawseti(L, -2, 1);
    for (int i = 3; lua_rawgeti(L, -1, i) != LUA_TNIL; i++) {
        lua_newtable(L);
        lua_setupvalue(L, -2, 1);
        lua_pushcclosure(L, search_as_service, 1);
        lua_rawseti(L, -2, i);
    }
    lua_settop(L, top + 1);
    lua_getfield(L, -1, "loaded");
    stencil_make(&model->loaded, L);
    stencil_make(&model->package, L);
    lua_pushglobaltable(L);
    stencil_make(&model->globals, L);
}

static void set_to_value(lua_State *L, int table, const char *field, int value)
{
    lua_pushvalue(L, value);
    lua_setfield(L, table, field);
}

static void copy_searchers(lua_State *L, int package)
{
    lua_getfield(L, package, "searchers");
    int count = (int)lua_rawlen(L, -1);
    lua_createtable(L, count, 0);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(L, -2, i);
        lua_rawseti(L, -2, i);
    }
    lua_setfield(L, package, "searchers");
    lua_pop(L, 1);
}

void environment_open(const struct environment_model *model, lua_State *L, struct host *host)
{
    int globals = lua_gettop(L) + 1, package = globals + 1, loaded = package + 1;
    stencil_push_copy(&model->globals, L);
    stencil_push_copy(&model->package, L);
    stencil_push_copy(&model->loaded, L);
    set_to_value(L, globals, "_G", globals);
    set_to_value(L, globals, "package", package);
    set_to_value(L, loaded, "_G", globals);
    set_to_value(L, loaded, "package", package);
    set_to_value(L, package, "loaded", loaded);
    lua_newtable(L);
    lua_setfield(L, package, "preload");
    copy_searchers(L, package);
    slot_set(L, host, SLOT_LOADED);
    slot_set(L, host, SLOT_PACKAGE);
    slot_set(L, host, SLOT_GLOBALS);
    environment_enter(host);
}

void environment_enter(struct host *host)
{
    lua_State *L = host->vm->active ? host->vm->active : host->vm->L;
    if (!host->slots[SLOT_GLOBALS])
        return;
    slot_push(L, host, SLOT_GLOBALS);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    host->vm->resident = host;
}
