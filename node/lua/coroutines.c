/* coroutine.resume, wrap and close, for a state in which some coroutines are fibers, an
 * interruption must find the one that is running, and any may stop for a pause. */
#include "node/lua/runtime.h"

#define STOCK_CLOSE lua_upvalueindex(1)

/* Before `L` runs code in `thread`. Returns what leave() takes. */
static inline lua_State *enter(lua_State *L, const struct host *host, lua_State *thread)
{
    struct vm *vm = host->vm;
    lua_State *outer = vm->pausable;
    vm->pausable = dispatch_can_pause(L, host) ? thread : NULL;
    vm->active = thread;
    return outer;
}

static inline void leave(lua_State *L, struct host *host, lua_State *outer)
{
    struct vm *vm = host->vm;
    vm->active = L;
    vm->pausable = outer;
    if (UNLIKELY(vm->unwinding))
        interrupt_unwind(L, host);
}

enum {
    FAILED = -1, /* the error is on top */
    PAUSED = -2, /* `L` must yield, and then resume the coroutine with nothing */
};

static int fail_with(lua_State *L, int arguments, const char *error)
{
    lua_pop(L, arguments);
    lua_pushstring(L, error);
    return FAILED;
}

/* Resumes `thread` with the values on top. Returns how many it has given back, or why none. */
static ALWAYS_INLINE int resume_thread(lua_State *L, lua_State *thread, int arguments)
{
    struct host *host = current_host;
    /* The runtime would go on to resume one that the program had already run to its end. */
    const struct fiber *fiber = host ? fiber_using(thread) : NULL;
    if (UNLIKELY(fiber) && fiber != host->running)
        return fail_with(L, arguments, "cannot resume a coroutine that skynet is scheduling");
    if (arguments > 0) {
        if (UNLIKELY(!lua_checkstack(thread, arguments)))
            return fail_with(L, arguments, "too many arguments to resume");
        lua_xmove(L, thread, arguments);
    }

    int results;
    lua_State *outer = host ? enter(L, host, thread) : NULL;
    int status = lua_resume(thread, L, arguments, &results);
    if (LIKELY(host))
        leave(L, host, outer);
    if (UNLIKELY(status != LUA_OK && status != LUA_YIELD)) {
        lua_xmove(thread, L, 1);
        return FAILED;
    }
    if (UNLIKELY(host && host->running && host->running->state == FIBER_PAUSED))
        return PAUSED;
    /* A C function starts with that much room, and the arguments have gone. */
    if (UNLIKELY(results >= LUA_MINSTACK) && !lua_checkstack(L, results + 1)) {
        lua_pop(thread, results);
        return fail_with(L, 0, "too many results to resume");
    }
    lua_xmove(thread, L, results);
    return results;
}

static int continue_resume(lua_State *L, int unused_status, lua_KContext unused)
{
    lua_State *thread = lua_tothread(L, 1);
    luaL_argexpected(L, thread, 1, "thread");
    int results = resume_thread(L, thread, lua_gettop(L) - 1);
    if (UNLIKELY(results == PAUSED))
        return lua_yieldk(L, 0, 0, continue_resume);
    lua_pushboolean(L, results != FAILED);
    lua_replace(L, 1);
    return lua_gettop(L);
}

static int resume(lua_State *L)
{
    return continue_resume(L, LUA_OK, 0);
}

static int close_coroutine(lua_State *L)
{
    struct host *host = current_host;
    lua_CFunction stock = lua_tocfunction(L, STOCK_CLOSE);
    lua_State *thread = lua_isnone(L, 1) ? L : lua_tothread(L, 1);
    if (!host || !thread)
        return stock(L);
    /* If it is a neighbour's now, it has ended for this service. */
    struct fiber *fiber = fiber_using(thread);
    if (fiber && (fiber->host != host || fiber_cancel(fiber, L))) {
        lua_pushboolean(L, true);
        return 1;
    }
    /* Lua 5.5 would let it close itself, and with it the runtime's own frames. */
    if (fiber && thread == L)
        return luaL_error(L, "cannot close a running coroutine that skynet is scheduling");
    /* With this status it has nothing to close, or is running, for which the stock one raises. */
    if (lua_status(thread) == LUA_OK)
        return stock(L);
    lua_State *outer = enter(L, host, thread);
    int results = stock(L);
    leave(L, host, outer);
    return results;
}

/* The upvalues of a wrapped coroutine. Debuggers look for the first where Lua has it. */
#define WRAPPED lua_upvalueindex(1)
#define WRAPPED_CLOSE lua_upvalueindex(2)

static NEVER_INLINE int raise_from_wrapped(lua_State *L, lua_State *thread)
{
    int status = lua_status(thread);
    if (status != LUA_OK && status != LUA_YIELD) {
        /* Closing gives the error again, or a later one from a `__close`. */
        lua_pushvalue(L, WRAPPED_CLOSE);
        lua_pushvalue(L, WRAPPED);
        lua_call(L, 1, 2);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING)
        return luaL_error(L, "%s", lua_tostring(L, -1));
    return lua_error(L);
}

static int continue_wrapped(lua_State *L, int unused_status, lua_KContext unused)
{
    lua_State *thread = lua_tothread(L, WRAPPED);
    int results = resume_thread(L, thread, lua_gettop(L));
    if (LIKELY(results >= 0))
        return results;
    return results == PAUSED ? lua_yieldk(L, 0, 0, continue_wrapped)
                             : raise_from_wrapped(L, thread);
}

static int call_wrapped(lua_State *L)
{
    return continue_wrapped(L, LUA_OK, 0);
}

static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_pushvalue(L, STOCK_CLOSE);
    lua_pushcclosure(L, call_wrapped, 2);
    return 1;
}

void coroutines_open(lua_State *L)
{
    lua_getglobal(L, "coroutine");
    lua_pushcfunction(L, resume);
    lua_setfield(L, -2, "resume");
    lua_getfield(L, -1, "close");
    luaL_setfuncs(L, (luaL_Reg[]){{"wrap", wrap}, {"close", close_coroutine}, {0}}, 1);
    lua_pop(L, 1);
}
