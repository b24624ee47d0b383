/* The parts of skynet.harbor that are written in C. */
#include "harbor/harbor.h"
#include "harbor/link/link.h"
#include "harbor/names.h"
#include "lualib/skynet/harbor/subscription.h"
#include "node/service/names.h"

static int globalname(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    lua_Integer handle = luaL_optinteger(L, 2, self_handle(L));
    luaL_argcheck(L, handle >= 0 && handle <= UINT32_MAX, 2, "not a handle");
    struct error err;
    return harbor_register(name, size, (uint32_t)handle, &err) == 0 ? 0
                                                                    : luaL_error(L, "%s", err.text);
}

static int queryname(lua_State *L)
{
    struct slice name;
    name.bytes = luaL_checklstring(L, 1, &name.size);
    luaL_argcheck(L, name.size > 0 && name.size <= NAME_MAX_BYTES, 1, "not a name");
    bool is_local = name.bytes[0] == '.';
    uint32_t handle = is_local ? names_find(name.bytes, name.size) : harbor_resolve(name);
    if (handle || is_local) {
        if (handle)
            lua_pushinteger(L, handle);
        return handle != 0;
    }
    uint32_t self = self_handle(L);
    int32_t session = host_wait_begin(L, HOST_NO_TIMEOUT);
    if (!harbor_query(name, self, session))
        route_fail(0, self, session, "too much is waiting for global names");
    return host_wait(L, NULL);
}

static void set_integer(lua_State *L, const char *field, uint64_t value)
{
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, field);
}

static void push_link(lua_State *L, const struct link_stats *stats)
{
    lua_createtable(L, 0, 9);
    lua_pushboolean(L, stats->connected);
    lua_setfield(L, -2, "connected");
    lua_pushnumber(L, (lua_Number)stats->round_trip_ns / 1e6);
    lua_setfield(L, -2, "round_trip_ms");
    set_integer(L, "backlog_bytes", stats->backlog_bytes);
    set_integer(L, "bytes_sent", stats->bytes_sent);
    set_integer(L, "bytes_received", stats->bytes_received);
    set_integer(L, "messages_sent", stats->messages_sent);
    set_integer(L, "messages_received", stats->messages_received);
    set_integer(L, "resets", stats->resets);
    set_integer(L, "undelivered", stats->undelivered);
}

static int nodes(lua_State *L)
{
    struct harbor_member *members = lua_newuserdatauv(L, DIRECTORY_NODES * sizeof *members, 0);
    size_t count = harbor_members(members);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        struct link_stats stats;
        lua_createtable(L, 0, 5);
        set_integer(L, "id", members[i].id);
        set_integer(L, "incarnation", members[i].incarnation);
        lua_pushstring(L, members[i].address);
        lua_setfield(L, -2, "address");
        lua_pushboolean(L, harbor_is_reachable(members[i].id));
        lua_setfield(L, -2, "up");
        if (harbor_link_stats(members[i].id, &stats)) {
            push_link(L, &stats);
            lua_setfield(L, -2, "link");
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

int luaopen_skynet_harbor_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"globalname", globalname}, {"queryname", queryname}, {"nodes", nodes}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
