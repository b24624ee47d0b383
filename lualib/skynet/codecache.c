#include "node/lua/code_cache.h"
#include "node/lua/runtime.h"

static int l_clear(lua_State *L)
{
    code_cache_forget(luaL_optstring(L, 1, NULL));
    return 0;
}

static int l_mode(lua_State *L)
{
    static const char *const names[] = {
        [CACHE_ON] = "ON", [CACHE_EXIST] = "EXIST", [CACHE_OFF] = "OFF", NULL};
    struct host *host = host_of(L);
    if (lua_isnoneornil(L, 1)) {
        lua_pushstring(L, names[host->cache_mode]);
        return 1;
    }
    host->cache_mode = (uint8_t)luaL_checkoption(L, 1, NULL, names);
    return 0;
}

int luaopen_skynet_codecache(lua_State *L)
{
    static const luaL_Reg functions[] = {{"clear", l_clear}, {"mode", l_mode}, {0}};
    luaL_newlib(L, functions);
    return 1;
}
