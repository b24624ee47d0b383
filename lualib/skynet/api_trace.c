/* skynet.trace and its kin. */
#include "lualib/skynet/api.h"

static int l_trace(lua_State *L)
{
    struct fiber *fiber = host_required(L)->running;
    if (fiber)
        trace_begin(L, fiber, luaL_optstring(L, 1, NULL));
    return 0;
}

static int l_tracetag(lua_State *L)
{
    const struct fiber *fiber = host_required(L)->running;
    if (fiber && fiber->untraced)
        lua_pushboolean(L, false);
    else
        lua_pushstring(L, fiber ? fiber->trace_tag : NULL);
    return 1;
}

/* (tag, event, [coroutine,] [level]) */
static int l_tracelog(lua_State *L)
{
    lua_State *thread = lua_tothread(L, 3);
    int level = (int)luaL_optinteger(L, thread ? 4 : 3, thread ? 1 : 0);
    trace_log(thread ? thread : L, host_required(L), luaL_checkstring(L, 1), luaL_checkstring(L, 2),
              level);
    return 0;
}

static int l_tracecall(lua_State *L)
{
    struct address to;
    const char *tag = luaL_checkstring(L, 1);
    if (host_check_address(L, 2, &to))
        trace_send(L, host_required(L), &to, tag);
    lua_remove(L, 1);
    return host_call_module(L, "skynet", "rawcall");
}

static int l_traceproto(lua_State *L)
{
    struct host *host = host_required(L);
    bool is_plain;
    lua_settop(L, 2);
    protocols_expose_lua(L, host);
    protocol_check(L, host, 1, &is_plain);
    lua_setfield(L, 1, "trace");
    return 0;
}

const luaL_Reg api_trace_functions[] = {
    {"trace", l_trace},         {"tracetag", l_tracetag},     {"tracelog", l_tracelog},
    {"tracecall", l_tracecall}, {"traceproto", l_traceproto}, {0},
};
