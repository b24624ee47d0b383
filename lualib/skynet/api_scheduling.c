/* Coroutines, timers and clocks. */
#include "lualib/skynet/api.h"

static int l_fork(lua_State *L)
{
    struct host *host = host_required(L);
    luaL_argexpected(L, !lua_isnoneornil(L, 1), 1, "function");
    if (host->has_exited)
        return 0;
    int count = lua_gettop(L);
    struct fiber *fiber = fiber_take(L, host);
    if (!lua_checkstack(fiber->L, count + 1)) {
        fiber_kill(fiber, L, "");
        return luaL_error(L, "not enough memory");
    }
    lua_xmove(L, fiber->L, count);
    fiber->state = FIBER_FORKED;
    list_append(&host->forked, &fiber->link);
    lua_rawgeti(L, LUA_REGISTRYINDEX, fiber->reference);
    return 1;
}

static int l_timeout(lua_State *L)
{
    struct host *host = host_required(L);
    uint64_t delay_ns = host_check_delay_ns(L, 1);
    luaL_argexpected(L, !lua_isnoneornil(L, 2), 2, "function");
    if (host->has_exited)
        return 0;
    lua_settop(L, 2);
    const struct wait *wait =
        wait_begin_callback(L, host, NULL, delay_ns ? delay_ns : HOST_NO_TIMEOUT);
    if (delay_ns == 0)
        wait_end_soon(host, wait);
    lua_pushinteger(L, wait->timer.session);
    return 1;
}

static bool cancel_callback(lua_State *L, struct host *host, lua_Integer id)
{
    struct wait *wait = id > 0 && id <= INT32_MAX ? wait_find(host, (int32_t)id) : NULL;
    if (!wait || !wait->callback)
        return false;
    wait_cancel(L, host, wait);
    return true;
}

static int l_cancel(lua_State *L)
{
    lua_pushboolean(L, cancel_callback(L, host_required(L), luaL_optinteger(L, 1, 0)));
    return 1;
}

/* The sleeper that the token at `index` stands for, or NULL. */
static struct fiber *find_sleeper(lua_State *L, struct host *host, int index)
{
    struct fiber *fiber = fiber_of_thread(host, lua_tothread(L, index));
    if (fiber && fiber->wakes_by_thread)
        return fiber;
    if (!host->slots[SLOT_SLEEPERS])
        return NULL;
    slot_push(L, host, SLOT_SLEEPERS);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    fiber = lua_touserdata(L, -1);
    lua_pop(L, 2);
    return fiber;
}

/* Begins a wait that the token at `index` ends, or else the running coroutine does. */
static struct fiber *begin_sleep(lua_State *L, int index, uint64_t timeout_ns)
{
    struct host *host = host_required(L);
    struct fiber *fiber = wait_check_fiber(L, host);
    lua_settop(L, index);
    if (!lua_toboolean(L, index)) {
        lua_pushthread(L);
        lua_replace(L, index);
    }
    trace_event(L, fiber, "sleep", 1);
    const struct fiber *rival = find_sleeper(L, host, index);
    if (rival && rival != fiber)
        luaL_error(L, "token duplicative: another coroutine waits for it already");
    wait_begin(fiber, timeout_ns);
    if (lua_tothread(L, index) == fiber->L) {
        fiber->wakes_by_thread = true;
        return fiber;
    }
    /* If this raises, the fiber's next wait or its end tidies up. */
    slot_push_table(L, host, SLOT_SLEEPERS);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, NULL);
    lua_rawset(L, -3);
    lua_pushvalue(L, index);
    fiber->token = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, fiber);
    lua_rawset(L, -3);
    return fiber;
}

static int after_sleep(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome != WAIT_WOKEN)
        return 0;
    lua_pushliteral(L, "BREAK");
    return 1;
}

static int sleep_for(lua_State *L, uint64_t delay_ns)
{
    const struct fiber *fiber = begin_sleep(L, 2, delay_ns ? delay_ns : HOST_NO_TIMEOUT);
    if (delay_ns == 0)
        wait_end_soon(fiber->host, &fiber->wait);
    return host_wait(L, after_sleep);
}

static int l_sleep(lua_State *L)
{
    return sleep_for(L, host_check_delay_ns(L, 1));
}

static int l_yield(lua_State *L)
{
    lua_settop(L, 0);
    return sleep_for(L, 0);
}

static int l_wait(lua_State *L)
{
    begin_sleep(L, 1, HOST_NO_TIMEOUT);
    return host_wait(L, NULL);
}

static int l_wakeup(lua_State *L)
{
    struct host *host = host_required(L);
    lua_settop(L, 1);
    const struct fiber *fiber = find_sleeper(L, host, 1);
    if (!fiber)
        return 0;
    lua_pushboolean(L, host_wake(host, fiber->wait.timer.session));
    return 1;
}

/* The console knows a coroutine only by a part of what tostring gives for it. */
static struct fiber *find_by_text(lua_State *L, const struct host *host, const char *part)
{
    for (uint32_t i = 0; i < host->wait_capacity; i++) {
        struct fiber *fiber = host->waits[i] ? wait_fiber(host->waits[i]) : NULL;
        char text[48];
        if (fiber && snprintf(text, sizeof text, "thread: %p", (void *)fiber->L) > 0 &&
            strstr(text, part))
            return fiber;
    }
    return NULL;
}

static int l_killthread(lua_State *L)
{
    struct host *host = host_required(L);
    lua_settop(L, 1);
    if (lua_isinteger(L, 1))
        return cancel_callback(L, host, lua_tointeger(L, 1)) ? 1 : 0;
    struct fiber *fiber = lua_type(L, 1) == LUA_TSTRING ? find_by_text(L, host, lua_tostring(L, 1))
                                                        : fiber_of_thread(host, lua_tothread(L, 1));
    if (!fiber)
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, fiber->reference);
    return fiber_cancel(fiber, L) ? 1 : 0;
}

static int l_now(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)clock_program_cs());
    return 1;
}

static int l_hpc(lua_State *L)
{
    uint64_t now_ns = clock_now_ns() + clock_skipped_ns();
    lua_pushinteger(L, (lua_Integer)now_ns);
    return 1;
}

static int l_starttime(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)clock_start_time());
    return 1;
}

/* In whole centiseconds, since programs multiply it by 100 and use that as an integer. They
 * also replace skynet.now to move a game's calendar. */
static int l_time(lua_State *L)
{
    lua_Number now_cs;
    slot_push(L, host_required(L), SLOT_LOADED);
    if (lua_getfield(L, -1, "skynet") == LUA_TTABLE && lua_getfield(L, -1, "now") != LUA_TNIL &&
        UNLIKELY(lua_tocfunction(L, -1) != l_now)) {
        lua_call(L, 0, 1);
        now_cs = lua_tonumber(L, -1);
    } else {
        now_cs = (lua_Number)clock_program_cs();
    }
    lua_pushnumber(L, now_cs / 100 + (lua_Number)clock_start_time());
    return 1;
}

const luaL_Reg api_scheduling_functions[] = {
    {"fork", l_fork},
    {"timeout", l_timeout},
    {"cancel", l_cancel},
    {"sleep", l_sleep},
    {"yield", l_yield},
    {"wait", l_wait},
    {"wakeup", l_wakeup},
    {"killthread", l_killthread},
    {"now", l_now},
    {"hpc", l_hpc},
    {"starttime", l_starttime},
    {"time", l_time},
    {0},
};
