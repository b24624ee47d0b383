/* The CPU time of one fiber, coroutines that it resumes included, without the time it is blocked.
 */
#include "node/lua/runtime.h"

/* NULL stands for the main chunk, which has no fiber. */
static struct fiber *chosen_fiber(lua_State *L, const struct host *host)
{
    struct fiber *named = fiber_of_thread(host, lua_tothread(L, 1));
    return named ? named : host->running;
}

static const struct host_part loading_part = {.size = sizeof(struct fiber)};

static struct fiber *clock_holder(lua_State *L, bool *is_running)
{
    struct host *host = host_of(L);
    struct fiber *fiber = chosen_fiber(L, host);
    *is_running = fiber == host->running;
    return fiber ? fiber : host_part(host, &loading_part);
}

static int l_start(lua_State *L)
{
    bool is_running;
    struct fiber *fiber = clock_holder(L, &is_running);
    if (fiber->is_profiled)
        return luaL_error(L, "profile.start() was called twice in this coroutine");
    fiber->is_profiled = true;
    fiber->profile_ns = is_running ? -clock_thread_cpu_ns() : 0;
    return 0;
}

static int l_stop(lua_State *L)
{
    bool is_running;
    struct fiber *fiber = clock_holder(L, &is_running);
    if (!fiber->is_profiled)
        return luaL_error(L, "call profile.start() before profile.stop()");
    fiber->is_profiled = false;
    lua_pushnumber(L, (lua_Number)(fiber->profile_ns + (is_running ? clock_thread_cpu_ns() : 0)) /
                          NS_PER_S);
    return 1;
}

int luaopen_skynet_profile(lua_State *L)
{
    static const luaL_Reg functions[] = {{"start", l_start}, {"stop", l_stop}, {0}};
    luaL_newlib(L, functions);
    host_require(L, "coroutine");
    lua_getfield(L, -1, "resume");
    lua_setfield(L, -3, "resume");
    lua_getfield(L, -1, "wrap");
    lua_setfield(L, -3, "wrap");
    lua_pop(L, 1);
    return 1;
}
