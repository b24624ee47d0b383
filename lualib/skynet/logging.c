/* skynet.error at other levels. */
#include "lualib/skynet/logging.h"

#include "node/lua/host.h"

/* Lua's own way goes through snprintf() and a new string, and takes longer than the rest. */
static void add_integer(luaL_Buffer *line, lua_Integer value)
{
    char text[24], *end = text + sizeof text, *at = end;
    lua_Unsigned rest = value < 0 ? 0 - (lua_Unsigned)value : (lua_Unsigned)value;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--at = '-';
    luaL_addlstring(line, at, (size_t)(end - at));
}

static const char *join_values(lua_State *L, luaL_Buffer *line, size_t *size)
{
    int count = lua_gettop(L);
    if (count == 1 && lua_type(L, 1) == LUA_TSTRING)
        return lua_tolstring(L, 1, size);
    luaL_buffinit(L, line);
    for (int i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addchar(line, ' ');
        if (lua_type(L, i) == LUA_TSTRING) {
            const char *text = lua_tolstring(L, i, size);
            luaL_addlstring(line, text, *size);
        } else if (lua_isinteger(L, i)) {
            add_integer(line, lua_tointeger(L, i));
        } else {
            luaL_tolstring(L, i, NULL);
            luaL_addvalue(line);
        }
    }
    *size = luaL_bufflen(line);
    return luaL_buffaddr(line);
}

int logging_write(lua_State *L, enum log_level level)
{
    if (!log_is_wanted(level))
        return 0;
    luaL_Buffer line;
    size_t size;
    const char *text = join_values(L, &line, &size);
    bool paused = log_text(service_current(), level, text, size);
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
