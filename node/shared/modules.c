/* What C modules get for the raw table functions of Lua's API, so that cjson, protobuf encoders and
 * the like see the contents of a shared table and not an empty proxy.
 *
 * The Makefile links Lua's own under other names, and defines macros that send the rest of the
 * program there directly. A Lua that is linked dynamically keeps its names, and this is left out.
 */
#include "node/shared/view.h"

#ifdef lua_next
#undef lua_next
#undef lua_rawget
#undef lua_rawgeti
#undef lua_rawlen

/* A module need only have left room for the results. */
static void make_room(lua_State *L)
{
    luaL_checkstack(L, 4, NULL);
}

int lua_next(lua_State *L, int index)
{
    make_room(L);
    return proxy_next(L, index);
}

int lua_rawget(lua_State *L, int index)
{
    make_room(L);
    return proxy_rawget(L, index);
}

int lua_rawgeti(lua_State *L, int index, lua_Integer position)
{
    int type = stock_lua_rawgeti(L, index, position);
    if (type != LUA_TNIL)
        return type;
    lua_pop(L, 1);
    index = lua_absindex(L, index);
    lua_pushinteger(L, position);
    return lua_rawget(L, index);
}

lua_Unsigned lua_rawlen(lua_State *L, int index)
{
    lua_Unsigned length = stock_lua_rawlen(L, index);
    if (length > 0 || !lua_istable(L, index))
        return length;
    make_room(L);
    return proxy_rawlen(L, index);
}
#endif
