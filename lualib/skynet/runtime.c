/* What the runtime's own Lua modules and services need of C. types/skynet/runtime.lua describes it.
 */
#include "lualib/skynet/api.h"
#include "node/config/config.h"
#include "node/node.h"
#include "node/service/commands.h"
#include "node/service/names.h"

#include <unistd.h>

static int l_command(lua_State *L)
{
    struct command_result result;
    lua_pushstring(L, command_run(host_of(L)->service, luaL_checkstring(L, 1),
                                  luaL_optstring(L, 2, NULL), &result));
    return 1;
}

static int l_launch(lua_State *L)
{
    struct error err;
    uint32_t handle = service_launch(luaL_checkstring(L, 1), &err);
    if (!handle) {
        lua_pushnil(L);
        lua_pushstring(L, err.text);
        return 2;
    }
    struct service *service = lua_toboolean(L, 2) ? handle_pin(handle) : NULL;
    if (service) {
        service->state |= SERVICE_LISTED;
        handle_unpin();
    }
    lua_pushinteger(L, handle);
    return 1;
}

static int l_name(lua_State *L)
{
    struct error err;
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    if (names_register(name, size, (uint32_t)luaL_checkinteger(L, 2), &err) == 0)
        return 0;
    lua_pushstring(L, err.text);
    return 1;
}

static int set_detour(lua_State *L, enum host_slot slot, int type)
{
    struct host *host = host_of(L);
    luaL_checktype(L, 1, type);
    lua_settop(L, 1);
    slot_set(L, host, slot);
    host->takes_detours = true;
    return 0;
}

static int l_forward(lua_State *L)
{
    return set_detour(L, SLOT_FORWARD_MAP, LUA_TTABLE);
}

static int l_filter(lua_State *L)
{
    return set_detour(L, SLOT_FILTER, LUA_TFUNCTION);
}

static int l_protocols(lua_State *L)
{
    protocols_push(L, host_of(L));
    return 1;
}

static int l_wait_count(lua_State *L)
{
    lua_pushinteger(L, host_of(L)->wait_count);
    return 1;
}

/* Making the result may run finalizers, which may change the table, so it is read anew each time.
 */
static int l_waits(lua_State *L)
{
    const struct host *host = host_of(L);
    lua_createtable(L, 0, (int)host->wait_count);
    lua_pushnil(L);
    for (uint32_t i = 0; i < host->wait_capacity; i++) {
        struct wait *wait = host->waits[i];
        if (!wait)
            continue;
        const struct fiber *fiber = wait_fiber(wait);
        lua_rawgeti(L, LUA_REGISTRYINDEX, fiber ? fiber->reference : wait->callback);
        if (fiber && fiber->is_start)
            lua_copy(L, -1, -2);
        lua_rawseti(L, -3, wait->timer.session);
    }
    return 2;
}

static int l_free_idle_coroutines(lua_State *L)
{
    fibers_free_idle(L, host_of(L)->vm);
    return 0;
}

static int l_services(lua_State *L)
{
    uint32_t only = (uint32_t)luaL_optinteger(L, 1, 0);
    lua_newtable(L);
    for (uint32_t handle = only ? only : handle_next(0); handle;
         handle = only ? 0 : handle_next(handle)) {
        const struct service *service = handle_pin(handle);
        if (!service)
            continue;
        /* Copied, because nothing may raise under the pin. */
        char line[1024];
        snprintf(line, sizeof line, "%s", service->launch_line);
        bool is_listed = service_is(service, SERVICE_LISTED), is_outlet = service->outlet;
        uint64_t memory_bytes = RELAXED_LOAD(&service->stats.memory_bytes);
        handle_unpin();
        if (is_outlet)
            continue;
        lua_createtable(L, 0, 3);
        lua_pushstring(L, line);
        lua_setfield(L, -2, "line");
        lua_pushboolean(L, is_listed);
        lua_setfield(L, -2, "listed");
        lua_pushinteger(L, (lua_Integer)memory_bytes);
        lua_setfield(L, -2, "memory");
        lua_rawseti(L, -2, handle);
    }
    return 1;
}

static int l_is_gone(lua_State *L)
{
    lua_pushboolean(L, handle_is_gone((uint32_t)luaL_checkinteger(L, 1)));
    return 1;
}

static int l_handle_counter(lua_State *L)
{
    lua_pushinteger(L, handle_counter());
    return 1;
}

static int l_set_ready(lua_State *L)
{
    node_set_ready();
    return 0;
}

static int l_fail(lua_State *L)
{
    node_fail("%s", luaL_checkstring(L, 1));
    return 0;
}

/* ---- The orderly stop, for one service of the node */

static _Atomic uint64_t stop_waiter; /* its handle and session */
static _Atomic bool stop_is_done;

static void run_stop_hooks(uint64_t deadline_ns)
{
    uint64_t waiter = stop_waiter;
    struct message *go = message_stamp(message_new(0), 0, PTYPE_RESPONSE, (int32_t)waiter);
    if (route_send(NULL, (uint32_t)(waiter >> 32), go) > SEND_CROWDED)
        return;
    /* A little longer than the hooks may take, so that the one that is late can be named. */
    while (!stop_is_done && !node_is_aborting() && clock_now_ns() < deadline_ns + 100 * NS_PER_MS)
        usleep(500);
}

static int return_stop_timeout(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    lua_pushnumber(L, (lua_Number)config_duration_ns("shutdown_timeout") / NS_PER_S);
    return 1;
}

static int l_await_stop(lua_State *L)
{
    stop_waiter =
        (uint64_t)host_handle(host_of(L)) << 32 | (uint32_t)host_wait_begin(L, HOST_NO_TIMEOUT);
    node_at_stop(STOP_SERVICES, run_stop_hooks);
    return host_wait(L, return_stop_timeout);
}

static int l_finish_stop(lua_State *L)
{
    stop_is_done = true;
    return 0;
}

int luaopen_skynet_runtime(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"command", l_command},
        {"launch", l_launch},
        {"name", l_name},
        {"forward", l_forward},
        {"filter", l_filter},
        {"protocols", l_protocols},
        {"call_async", api_call_async},
        {"enqueue", api_enqueue},
        {"redirect", api_redirect_raw},
        {"wait_count", l_wait_count},
        {"waits", l_waits},
        {"free_idle_coroutines", l_free_idle_coroutines},
        {"services", l_services},
        {"is_gone", l_is_gone},
        {"handle_counter", l_handle_counter},
        {"set_ready", l_set_ready},
        {"fail", l_fail},
        {"await_stop", l_await_stop},
        {"finish_stop", l_finish_stop},
        {0},
    };
    luaL_newlib(L, functions);
    lua_pushinteger(L, PTYPE_WATCH);
    lua_setfield(L, -2, "PTYPE_WATCH");
    return 1;
}
