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
