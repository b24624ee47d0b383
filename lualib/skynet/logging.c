/* skynet.error at other levels. */
#include "lualib/skynet/logging.h"

#include "node/lua/host.h"

int logging_write(lua_State *L, enum log_level level)
{
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addchar(&line, ' ');
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    bool paused = log_text(service_current(), level, luaL_buffaddr(&line), luaL_bufflen(&line));
    lua_settop(L, 0);
    return paused ? host_pause(L, 0) : 0;
}

static int log_values(lua_State *L)
{
    return logging_write(L, (enum log_level)lua_tointeger(L, lua_upvalueindex(1)));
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
