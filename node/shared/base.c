/* The functions of Lua's base library that would otherwise see a proxy's inner workings. */
#include "node/shared/proxy.h"

static int base_rawget(lua_State *L)
{
    if (UNLIKELY(lua_type(L, 1) != LUA_TTABLE || lua_gettop(L) != 2)) {
        luaL_checktype(L, 1, LUA_TTABLE);
        luaL_checkany(L, 2);
    }
    lua_pushvalue(L, 2);
    if (lua_rawget(L, 1) != LUA_TNIL || lua_rawgetp(L, 1, &proxy_table_key) == LUA_TNIL)
        return 1;
    lua_pushvalue(L, 2);
    proxy_rawget(L, 1);
    return 1;
}

static int base_rawlen(lua_State *L)
{
    luaL_argexpected(L, lua_istable(L, 1) || lua_type(L, 1) == LUA_TSTRING, 1, "table or string");
    lua_pushinteger(L, (lua_Integer)proxy_rawlen(L, 1));
    return 1;
}

/* Copying functions commonly give the copy the metatable of the original. */
static int base_getmetatable(lua_State *L)
{
    luaL_checkany(L, 1);
    if (!lua_getmetatable(L, 1)) {
        lua_pushnil(L);
        return 1;
    }
    lua_pushliteral(L, "__metatable");
    if (LIKELY(lua_rawget(L, -2) == LUA_TNIL))
        lua_pushvalue(L, -2);
    else if (view_at(L, -1))
        lua_pushnil(L);
    return 1;
}

void shared_collect(lua_State *L)
{
    lua_gc(L, LUA_GCCOLLECT);
    /* Until 5.4.5, the generational collector would now rest until the state had its old size. */
    if (LUA_VERSION_RELEASE_NUM < 50405)
        lua_gc(L, LUA_GCSTEP, 0);
}

/* The upvalue is Lua's own, which has none and so can run in this frame. */
static int base_collectgarbage(lua_State *L)
{
    bool is_in_finalizer = lua_gc(L, LUA_GCISRUNNING) < 0;
    if (is_in_finalizer || strcmp(luaL_optstring(L, 1, "collect"), "collect") != 0)
        return lua_tocfunction(L, lua_upvalueindex(1))(L);
    shared_cool(L);
    shared_collect(L);
    lua_pushinteger(L, 0);
    return 1;
}

void shared_open_base(lua_State *L)
{
    static const luaL_Reg functions[] = {{"next", proxy_lua_next},
                                         {"rawget", base_rawget},
                                         {"rawlen", base_rawlen},
                                         {"getmetatable", base_getmetatable},
                                         {NULL, NULL}};
    lua_pushglobaltable(L);
    luaL_setfuncs(L, functions, 0);
    lua_getfield(L, -1, "collectgarbage");
    lua_pushcclosure(L, base_collectgarbage, 1);
    lua_setfield(L, -2, "collectgarbage");
    lua_pop(L, 1);
}
