/* For singletons: this node's lease, and services that live no longer than it does. */
#include "harbor/harbor.h"
#include "node/base/clock.h"
#include "node/lua/host.h"
#include "node/lua/launch.h"

#include <math.h>

static const _Atomic uint64_t *check_lease(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TLIGHTUSERDATA);
    return lua_touserdata(L, index);
}

static int singleton_lease(lua_State *L)
{
    lua_pushlightuserdata(L, (void *)harbor_lease());
    return 1;
}

static int singleton_time_left(lua_State *L)
{
    const _Atomic uint64_t *lease = check_lease(L, 1);
    uint64_t until_ns = lease ? *lease : 0, now_ns = clock_now_ns();
    if (until_ns == UINT64_MAX)
        lua_pushnumber(L, HUGE_VAL);
    else
        lua_pushnumber(L, until_ns > now_ns ? (double)(until_ns - now_ns) / NS_PER_CS : 0);
    return 1;
}

struct launcher {
    uint32_t handle;
    int32_t session;
};

static void tell_launcher(void *context, uint32_t handle, const char *failure)
{
    struct launcher *launcher = context;
    const char *cause = handle ? "" : failure ? failure : "it exited while it was starting";
    struct message *reply = message_copy(cause, strlen(cause));
    route_send(NULL, launcher->handle, message_stamp(reply, 0, PTYPE_RESPONSE, launcher->session));
    free(launcher);
}

static int after_launch(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (!reply || reply->size == 0)
        return 0;
    lua_pushlstring(L, reply->data, reply->size);
    return lua_error(L);
}

static int singleton_launch(lua_State *L)
{
    const char *line = luaL_checkstring(L, 1);
    const _Atomic uint64_t *lease = check_lease(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    uint32_t self = service_handle(host_service(host_of(L)));
    int32_t session = host_wait_begin(L, HOST_NO_TIMEOUT);
    struct launcher *launcher = must_alloc(sizeof *launcher);
    *launcher = (struct launcher){self, session};
    uint32_t handle = host_launch(line, tell_launcher, launcher);
    service_set_lease(handle, lease);
    /* The field is there already, so this cannot raise. */
    lua_pushinteger(L, handle);
    lua_setfield(L, 3, "handle");
    return host_wait(L, after_launch);
}

int luaopen_skynet_singleton_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"lease", singleton_lease},
        {"time_left", singleton_time_left},
        {"launch", singleton_launch},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
