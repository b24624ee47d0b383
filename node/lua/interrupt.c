/* Getting control from Lua code that does not return.
 *
 * A hook that was always set would halve the speed of every loop, and setting one from another
 * thread is a race. So the watchdog signals the worker, and the handler sets the hook. */
#include "node/log/log.h"
#include "node/lua/runtime.h"

/* A signal's error can be caught, so that `__close` handlers run, unless the code goes on this
 * long. */
#define CATCHABLE_NS (100 * NS_PER_MS)
/* For the `__close` handlers and finalizers of a service that has ended. */
#define CLEANUP_NS NS_PER_S
#define INTERRUPTED "signal 0: interrupted"

static _Atomic(void (*)(lua_State *, struct service *)) sampler;

static void on_instruction(lua_State *L, lua_Debug *frame);

void interrupt_set_sampler(void (*function)(lua_State *L, struct service *service))
{
    sampler = function;
}

static void set_hook(struct vm *vm, lua_State *thread)
{
    lua_Hook present = lua_gethook(thread);
    if (present == on_instruction)
        return;
    if (present)
        vm->user_hook =
            (struct user_hook){thread, present, lua_gethookmask(thread), lua_gethookcount(thread)};
    lua_sethook(thread, on_instruction, LUA_MASKCOUNT, 1);
}

static void clear_hook(struct vm *vm, lua_State *thread)
{
    if (lua_gethook(thread) != on_instruction)
        return;
    struct user_hook user = {0};
    if (vm->user_hook.thread == thread) {
        user = vm->user_hook;
        vm->user_hook.thread = NULL;
    }
    lua_sethook(thread, user.function, user.mask, user.count);
}

int interrupt_unwind(lua_State *L, struct host *host)
{
    host->vm->unwinding = true;
    set_hook(host->vm, L);
    return luaL_error(L, host->has_exited ? "the service has ended" : INTERRUPTED);
}

void interrupt_end_unwinding(struct vm *vm, lua_State *thread)
{
    vm->unwinding = false;
    clear_hook(vm, thread);
}

static void log_stack(lua_State *L, const struct host *host)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    luaL_traceback(L, L, "is running here", 0);
    log_warning(host->service, "%s", lua_tostring(L, -1));
    lua_pop(L, 1);
}

static void answer_signal(lua_State *L, struct host *host, bool has_raised)
{
    struct vm *vm = host->vm;
    if (!has_raised) {
        vm->raised_in = host->running;
        vm->unwinds_at_ns = clock_now_ns() + CATCHABLE_NS;
    }
    if (vm->raised_in != host->running)
        return;
    if (clock_now_ns() > vm->unwinds_at_ns)
        interrupt_unwind(L, host);
    host->service->state |= SERVICE_INTERRUPTED | SERVICE_SIGNALLED | SERVICE_RAISED;
    if (!has_raised)
        luaL_error(L, INTERRUPTED);
}

static void answer_end(lua_State *L, struct host *host)
{
    if (!host->has_exited) {
        log_stack(L, host);
        /* What it has queued must not run either. */
        host->has_exited = true;
        interrupt_unwind(L, host);
    }
    if (!host->cleanup_ends_ns)
        host->cleanup_ends_ns = clock_now_ns() + CLEANUP_NS;
    if (clock_now_ns() > host->cleanup_ends_ns)
        interrupt_unwind(L, host);
}

static void on_instruction(lua_State *L, lua_Debug *frame)
{
    struct host *host = host_of(L);
    struct service *service = host->service;
    if (host->vm->unwinding)
        interrupt_unwind(L, host);
    clear_hook(host->vm, L);
    uint32_t state = atomic_fetch_and(&service->state,
                                      ~(SERVICE_INTERRUPTED | SERVICE_SIGNALLED | SERVICE_RAISED));
    if (state & SERVICE_ENDED) {
        answer_end(L, host);
    } else if (state & SERVICE_SIGNALLED) {
        answer_signal(L, host, state & SERVICE_RAISED);
    } else if (state & SERVICE_INTERRUPTED) {
        log_stack(L, host);
    } else if (state & SERVICE_SAMPLED && sampler) {
        sampler(L, service);
    }
}

void interrupt_turn(struct service *service)
{
    const struct host *host = current_host;
    lua_State *active = host ? host->vm->active : NULL;
    if (active)
        set_hook(host->vm, active);
}

void interrupt_signal(struct service *service, int number)
{
    if (number == 0)
        service->state |= SERVICE_SIGNALLED | SERVICE_INTERRUPTED;
    else
        log_info(service, "Current Memory %.3fK",
                 (double)RELAXED_LOAD(&service->stats.memory_bytes) / 1024);
}

/* ---- coroutine.resume, wrap and close */

/* Calls a function of the stock library that runs code in `thread`. */
static int run_in(lua_State *L, struct host *host, lua_State *thread, lua_CFunction stock)
{
    struct vm *vm = host->vm;
    lua_State *outer = vm->pausable;
    vm->pausable = dispatch_can_pause(L, host) ? thread : NULL;
    vm->active = thread;
    int results = stock(L);
    vm->active = L;
    vm->pausable = outer;
    return vm->unwinding ? interrupt_unwind(L, host) : results;
}

/* Runs the stock coroutine.resume, in upvalue 1, on the stack as it is. A pause inside the
 * coroutine is passed up as a yield, after which `again` is called with the coroutine alone. */
static int resume_through_pauses(lua_State *L, lua_KFunction again)
{
    struct host *host = current_host;
    lua_CFunction stock = lua_tocfunction(L, lua_upvalueindex(1));
    lua_State *thread = lua_tothread(L, 1);
    if (!host || !thread)
        return stock(L);
    /* The runtime would go on to resume one that the program had already run to its end. */
    const struct fiber *fiber = fiber_using(thread);
    if (fiber && fiber != host->running) {
        lua_pushboolean(L, false);
        lua_pushliteral(L, "cannot resume a coroutine that skynet is scheduling");
        return 2;
    }
    int results = run_in(L, host, thread, stock);
    if (LIKELY(!host->running || host->running->state != FIBER_PAUSED))
        return results;
    lua_settop(L, 1);
    return lua_yieldk(L, 0, 0, again);
}

static int continue_resume(lua_State *L, int status, lua_KContext unused)
{
    return resume_through_pauses(L, continue_resume);
}

static int resume(lua_State *L)
{
    return continue_resume(L, LUA_OK, 0);
}

/* Upvalues: the stock resume and close. */
static int close_coroutine(lua_State *L)
{
    struct host *host = current_host;
    lua_CFunction stock = lua_tocfunction(L, lua_upvalueindex(2));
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
    return lua_status(thread) == LUA_OK ? stock(L) : run_in(L, host, thread, stock);
}

/* Upvalues of these two: the stock resume, the coroutine, and the stock close. */
static int continue_wrapped(lua_State *L, int unused_status, lua_KContext unused)
{
    int results = resume_through_pauses(L, continue_wrapped);
    if (lua_toboolean(L, -results))
        return results - 1;
    int status = lua_status(lua_tothread(L, lua_upvalueindex(2)));
    if (status != LUA_OK && status != LUA_YIELD) {
        /* Closing gives the error again, or a later one from a `__close`. */
        lua_pushvalue(L, lua_upvalueindex(3));
        lua_pushvalue(L, lua_upvalueindex(2));
        lua_call(L, 1, 2);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING)
        return luaL_error(L, "%s", lua_tostring(L, -1));
    return lua_error(L);
}

static int call_wrapped(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_insert(L, 1);
    return continue_wrapped(L, LUA_OK, 0);
}

/* Upvalues: the stock resume and close. */
static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushcclosure(L, call_wrapped, 3);
    return 1;
}

void interrupt_open(lua_State *L)
{
    lua_getglobal(L, "coroutine");
    lua_getfield(L, -1, "resume");
    lua_getfield(L, -2, "close");
    luaL_setfuncs(
        L, (luaL_Reg[]){{"resume", resume}, {"wrap", wrap}, {"close", close_coroutine}, {0}}, 2);
    lua_pop(L, 1);
}
