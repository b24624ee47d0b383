/* skynet.console.stepping: a line hook that can yield, which one written in Lua cannot. */
#include <lauxlib.h>
#include <lua.h>

/* Has each stepped coroutine's function, under weak keys. */
#define DECIDERS "skynet.console.stepping"

static void on_line(lua_State *L, lua_Debug *event)
{
    lua_getfield(L, LUA_REGISTRYINDEX, DECIDERS);
    lua_pushthread(L);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_sethook(L, NULL, 0, 0); /* also in the coroutines that inherited the hook */
    } else if (lua_isyieldable(L)) {
        lua_pushinteger(L, event->currentline);
        lua_call(L, 1, 1);
        if (lua_toboolean(L, -1)) {
            lua_pop(L, 2);
            lua_yield(L, 0);
            return;
        }
    }
    lua_pop(L, 2);
}

static int set_decider(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    lua_settop(L, 2);
    lua_sethook(lua_tothread(L, 1), on_line, LUA_MASKLINE, 0);
    lua_getfield(L, LUA_REGISTRYINDEX, DECIDERS);
    lua_insert(L, 1);
    lua_rawset(L, 1);
    return 0;
}

int luaopen_skynet_console_stepping(lua_State *L)
{
    if (!luaL_getsubtable(L, LUA_REGISTRYINDEX, DECIDERS)) {
        lua_createtable(L, 0, 1);
        lua_pushliteral(L, "k");
        lua_setfield(L, -2, "__mode");
        lua_setmetatable(L, -2);
    }
    lua_pushcfunction(L, set_decider);
    return 1;
}
