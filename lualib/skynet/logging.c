/* skynet.error at other levels. */
#include "node/log/log.h"
#include "node/lua/host.h"

static int log_values(lua_State *L)
{
    struct service *service = host_service(host_of(L));
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addchar(&line, ' ');
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    enum log_level level = (enum log_level)lua_tointeger(L, lua_upvalueindex(1));
    bool paused = log_text(service, level, luaL_buffaddr(&line), luaL_bufflen(&line));
    lua_settop(L, 0);
    return paused ? host_pause(L, 0) : 0;
}

int luaopen_skynet_logging(lua_State *L)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    lua_newtable(L);
    for (int level = LOG_LEVEL_DEBUG; level <= LOG_LEVEL_ERROR; level++) {
        lua_pushinteger(L, level);
        lua_pushcclosure(L, log_values, 1);
        lua_setfield(L, -2, names[level]);
    }
    return 1;
}
