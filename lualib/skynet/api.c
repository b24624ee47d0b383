/* The `skynet` module. Its functions have no upvalues, so the table is all that a service pays for,
 * and a pooled service not even that: its own table starts empty and inherits. */
#include "lualib/skynet/api.h"

#define FULL_TABLE "skyharbor.skynet"
#define INHERITING "skyharbor.inheriting"

/* One more field would double the table, in every state. */
enum {
    FIELD_COUNT = 64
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

/* The first to take a place in the table is the quickest to find. */
static const luaL_Reg *const parts[] = {
    api_messaging_functions, api_reply_functions, api_protocol_functions, api_scheduling_functions,
    api_service_functions,   api_trace_functions, functions_in_lua,
};

/* These enter the table when they are first asked for, or when it is walked. */
static const char *const seldom_used[] = {
    "dispatch_message",
    "dispatch_unknown_request",
    "dispatch_unknown_response",
    "endless",
    "init_service",
    "killthread",
    "onshutdown",
    "supervise",
    "term",
    "trace",
    "trace_timeout",
    "tracecall",
    "tracelog",
    "traceproto",
    "uniqtask",
    "watch",
};

/* In the order of their numbers. */
static const char *const type_names[] = {
    "PTYPE_TEXT",   "PTYPE_RESPONSE", "PTYPE_MULTICAST", "PTYPE_CLIENT", "PTYPE_SYSTEM",
    "PTYPE_HARBOR", "PTYPE_SOCKET",   "PTYPE_ERROR",     "PTYPE_QUEUE",  "PTYPE_DEBUG",
    "PTYPE_LUA",    "PTYPE_SNAX",     "PTYPE_TRACE",
};

static bool is_seldom_used(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(seldom_used); i++) {
        if (strcmp(seldom_used[i], name) == 0)
            return true;
    }
    return false;
}

/* Gives the table on top the functions of one kind that it lacks. */
static void add_functions(lua_State *L, bool seldom)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (const luaL_Reg *function = parts[i]; function->name; function++) {
            lua_pushstring(L, function->name);
            if (lua_rawget(L, -2) == LUA_TNIL && is_seldom_used(function->name) == seldom) {
                lua_pushcfunction(L, function->func);
                lua_setfield(L, -3, function->name);
            }
            lua_pop(L, 1);
        }
    }
}

static int index_on_demand(lua_State *L)
{
    const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    if (strcmp(key, "cache") == 0) {
        host_require(L, "skynet.codecache");
    } else if (strcmp(key, "_proto") == 0) {
        protocols_expose_lua(L, host_of(L));
        protocols_push(L, host_of(L));
    } else if (is_seldom_used(key)) {
        lua_pushvalue(L, 1);
        add_functions(L, true);
        lua_getfield(L, 1, key);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

bool api_push_replacement(lua_State *L, const struct host *host, const char *name,
                          lua_CFunction ours)
{
    int top = lua_gettop(L);
    slot_push(L, host, SLOT_LOADED);
    bool has_table = lua_getfield(L, -1, "skynet") == LUA_TTABLE;
    lua_pushstring(L, name);
    bool is_replaced = has_table && lua_rawget(L, -2) != LUA_TNIL && lua_tocfunction(L, -1) != ours;
    lua_replace(L, top + 1);
    lua_settop(L, top + 1);
    return is_replaced;
}

static int next_field(lua_State *L)
{
    lua_settop(L, 2);
    return lua_next(L, 1) ? 2 : 0;
}

/* A walk must see every field, so the table gets those that it lacks. */
static int walk(lua_State *L)
{
    lua_settop(L, 1);
    add_functions(L, true);
    lua_getfield(L, LUA_REGISTRYINDEX, FULL_TABLE);
    for (lua_pushnil(L); lua_next(L, 2); lua_settop(L, 3)) {
        lua_pushvalue(L, 3);
        if (lua_rawget(L, 1) == LUA_TNIL) {
            lua_copy(L, 3, -1);
            lua_pushvalue(L, 4);
            lua_rawset(L, 1);
        }
    }
    lua_pushcfunction(L, next_field);
    lua_pushvalue(L, 1);
    return 2;
}

/* Pops what is to be `__index`, and pushes a metatable with it. */
static void push_metatable(lua_State *L)
{
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, walk);
    lua_setfield(L, -2, "__pairs");
}

static void make_full_table(lua_State *L)
{
    lua_createtable(L, 0, FIELD_COUNT);
    add_functions(L, false);
    for (size_t type = 0; type < COUNT_OF(type_names); type++) {
        lua_pushinteger(L, (lua_Integer)type);
        lua_setfield(L, -2, type_names[type]);
    }
    lua_getglobal(L, "pcall");
    lua_setfield(L, -2, "pcall");
    lua_pushcfunction(L, index_on_demand);
    push_metatable(L);
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, FULL_TABLE);
}

static void push_inheriting_table(lua_State *L)
{
    lua_newtable(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, INHERITING) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_getfield(L, LUA_REGISTRYINDEX, FULL_TABLE);
        push_metatable(L);
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, INHERITING);
    }
    lua_setmetatable(L, -2);
}

int luaopen_skynet(lua_State *L)
{
    /* The first call is for the image that every state is a copy of. */
    if (!current_host)
        make_full_table(L);
    if (current_host && current_host->vm->pool)
        push_inheriting_table(L);
    else
        lua_getfield(L, LUA_REGISTRYINDEX, FULL_TABLE);
    return 1;
}
