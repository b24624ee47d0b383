/* The `skynet` module. Its functions have no upvalues, so the table is all that a service pays for,
 * and a pooled service not even that: its own table starts empty and inherits. */
#include "lualib/skynet/api.h"

#define SHARED_METATABLE "skyharbor.skynet"

enum {
    FIELD_COUNT = 96
};

/* What is seldom used is written in Lua, and loaded at its first call. */
#define IN_LUA(name, module)                                                                       \
    static int l_##name(lua_State *L)                                                              \
    {                                                                                              \
        return host_call_module(L, module, #name);                                                 \
    }

IN_LUA(request, "skynet.request")
IN_LUA(uniqueservice, "skynet.unique")
IN_LUA(queryservice, "skynet.unique")
IN_LUA(task, "skynet.tasks")
IN_LUA(uniqtask, "skynet.tasks")
IN_LUA(trace_timeout, "skynet.tasks")
IN_LUA(info_func, "skynet.debug")
IN_LUA(watch, "skynet.supervision")
IN_LUA(supervise, "skynet.supervision")
IN_LUA(onshutdown, "skynet.supervision")

static const luaL_Reg functions_in_lua[] = {
    {"request", l_request},
    {"uniqueservice", l_uniqueservice},
    {"queryservice", l_queryservice},
    {"task", l_task},
    {"uniqtask", l_uniqtask},
    {"trace_timeout", l_trace_timeout},
    {"info_func", l_info_func},
    {"watch", l_watch},
    {"supervise", l_supervise},
    {"onshutdown", l_onshutdown},
    {0},
};

/* In the order of their numbers. */
static const char *const type_names[] = {
    "PTYPE_TEXT",   "PTYPE_RESPONSE", "PTYPE_MULTICAST", "PTYPE_CLIENT", "PTYPE_SYSTEM",
    "PTYPE_HARBOR", "PTYPE_SOCKET",   "PTYPE_ERROR",     "PTYPE_QUEUE",  "PTYPE_DEBUG",
    "PTYPE_LUA",    "PTYPE_SNAX",     "PTYPE_TRACE",
};

/* The two fields that are tables, and cost something to have. */
static int index_on_demand(lua_State *L)
{
    const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    if (strcmp(key, "cache") == 0) {
        host_require(L, "skynet.codecache");
        return 1;
    }
    if (strcmp(key, "_proto") != 0)
        return 0;
    protocols_expose_lua(L, host_of(L));
    protocols_push(L, host_of(L));
    return 1;
}

static void push_full_table(lua_State *L)
{
    const luaL_Reg *const parts[] = {api_messaging_functions, api_reply_functions,
                                     api_protocol_functions,  api_scheduling_functions,
                                     api_service_functions,   api_trace_functions,
                                     functions_in_lua};
    lua_createtable(L, 0, FIELD_COUNT);
    /* The first to take a place in the table is the quickest to find. */
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        luaL_setfuncs(L, parts[i], 0);
    for (size_t type = 0; type < COUNT_OF(type_names); type++) {
        lua_pushinteger(L, (lua_Integer)type);
        lua_setfield(L, -2, type_names[type]);
    }
    lua_getglobal(L, "pcall");
    lua_setfield(L, -2, "pcall");
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, index_on_demand);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

static int next_field(lua_State *L)
{
    lua_settop(L, 2);
    return lua_next(L, 1) ? 2 : 0;
}

/* A walk must see what is inherited, so the table becomes a full one. */
static int walk_inheriting(lua_State *L)
{
    luaL_getmetafield(L, 1, "__index");
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        lua_pushvalue(L, -2);
        if (lua_rawget(L, 1) != LUA_TNIL) {
            lua_pop(L, 1);
            continue;
        }
        lua_copy(L, -3, -1);
        lua_pushvalue(L, -2);
        lua_rawset(L, 1);
    }
    lua_pushcfunction(L, next_field);
    lua_pushvalue(L, 1);
    return 2;
}

int luaopen_skynet(lua_State *L)
{
    if (!host_of(L)->vm->pool) {
        push_full_table(L);
        return 1;
    }
    lua_newtable(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, SHARED_METATABLE) == LUA_TNIL) {
        lua_pop(L, 1);
        luaL_newlib(L, ((luaL_Reg[]){{"__pairs", walk_inheriting}, {0}}));
        push_full_table(L);
        lua_setfield(L, -2, "__index");
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, SHARED_METATABLE);
    }
    lua_setmetatable(L, -2);
    return 1;
}
