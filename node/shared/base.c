/* The functions of Lua's base library that would otherwise see a proxy's inner workings. */
#include "node/shared/view.h"

static int base_rawget(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checkany(L, 2);
    lua_settop(L, 2);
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
    if (!lua_getmetatable(L, 1) ||
        (luaL_getmetafield(L, 1, "__metatable") != LUA_TNIL && view_at(L, -1)))
        lua_pushnil(L);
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
    lua_pop(L, 1);
}
