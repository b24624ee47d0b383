/* skynet.queue: locks for coroutines, fair, and reentrant for the one that holds them.
 *
 * A lock is a to-be-closed value on the stack of each coroutine that holds it or waits for it. So
 * it is handed on however its holder leaves: by a return, an error or skynet.killthread. */
#include "node/lua/runtime.h"

#define LOCK "skyharbor.lock"

/* Its user value lists the waiters, oldest first: a coroutine, and then its wait's session. */
struct lock {
    const lua_State *holder;
    size_t depth;
    lua_Integer taken, listed; /* places in the list */
};

/* A waiter that was killed has no wait to end, and is passed over. */
static void hand_on(lua_State *L, struct lock *lock)
{
    lua_getiuservalue(L, 1, 1);
    int waiters = lua_gettop(L);
    while (!lock->holder && lock->taken < lock->listed) {
        for (int i = 0; i < 2; i++) {
            lua_rawgeti(L, waiters, ++lock->taken);
            lua_pushnil(L);
            lua_rawseti(L, waiters, lock->taken);
        }
        if (host_wake(host_of(L), (int32_t)lua_tointeger(L, -1))) {
            lock->holder = lua_tothread(L, -2);
            lock->depth = 1;
        }
        lua_pop(L, 2);
    }
    if (lock->taken == lock->listed)
        lock->taken = lock->listed = 0;
}

static int leave(lua_State *L)
{
    struct lock *lock = lua_touserdata(L, 1);
    if (lock->holder != L || --lock->depth > 0)
        return 0;
    lock->holder = NULL;
    if (lock->listed > 0)
        hand_on(L, lock);
    return 0;
}

static int end_protected(lua_State *L, int status, lua_KContext unused)
{
    if (status == LUA_OK || status == LUA_YIELD)
        return lua_gettop(L) - 1;
    lua_closeslot(L, 1);
    return lua_error(L);
}

/* The stack holds the lock, the function and its arguments. */
static int run_section(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    int arguments = lua_gettop(L) - 2;
    if (LIKELY(fiber_using(L)))
        return host_tail_call(L, arguments);
    /* Nobody closes a coroutine of the program's own when an error ends it. */
    return end_protected(L, lua_pcallk(L, arguments, LUA_MULTRET, 0, 0, end_protected), 0);
}

static int enter(lua_State *L)
{
    struct lock *lock = lua_touserdata(L, lua_upvalueindex(1));
    luaL_checkany(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    host_to_close(L, 1);
    if (!lock->holder || lock->holder == L) {
        lock->holder = L;
        lock->depth++;
        return run_section(L, WAIT_WOKEN, NULL);
    }
    /* The places are made first, since nothing may raise once the wait has begun. */
    lua_getiuservalue(L, 1, 1);
    for (int i = 1; i <= 2; i++) {
        lua_pushthread(L);
        lua_rawseti(L, -2, lock->listed + i);
    }
    lua_pushinteger(L, host_wait_begin(L, HOST_NO_TIMEOUT));
    lua_rawseti(L, -2, lock->listed += 2);
    lua_pop(L, 1);
    return host_wait(L, run_section);
}

static int new_lock(lua_State *L)
{
    *(struct lock *)lua_newuserdatauv(L, sizeof(struct lock), 1) = (struct lock){0};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    if (luaL_newmetatable(L, LOCK)) {
        lua_pushcfunction(L, leave);
        lua_setfield(L, -2, "__close");
    }
    lua_setmetatable(L, -2);
    lua_pushcclosure(L, enter, 1);
    return 1;
}

int luaopen_skynet_queue(lua_State *L)
{
    host_require(L, "skynet");
    lua_pushcfunction(L, new_lock);
    lua_setfield(L, -2, "queue");
    lua_pushcfunction(L, new_lock);
    return 1;
}
