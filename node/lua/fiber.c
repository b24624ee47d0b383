/* Fibers: taking one, running it, and what follows when it ends.
 *
 * A coroutine that has returned can take a new function, so a fiber needs no loop of its own and
 * a handler that does not block costs one lua_resume() and no yield. Only fibers that ended so
 * are used again, because Lua 5.4.4 leaves stale state in a coroutine that it has closed. */
#include "node/log/log.h"
#include "node/lua/runtime.h"

enum {
    IDLE_FIBERS_KEPT = 128
};

static struct fiber **fiber_in(lua_State *thread)
{
    return lua_getextraspace(thread);
}

struct fiber *fiber_using(lua_State *thread)
{
    struct fiber *fiber = thread ? *fiber_in(thread) : NULL;
    return fiber && fiber->state != FIBER_IDLE ? fiber : NULL;
}

struct fiber *fiber_of_thread(const struct host *host, lua_State *thread)
{
    struct fiber *fiber = fiber_using(thread);
    return fiber && fiber->host == host ? fiber : NULL;
}

static NEVER_INLINE struct fiber *new_fiber(lua_State *L, struct host *host)
{
    struct vm *vm = host->vm;
    /* Whatever makes a Lua object may run finalizers, and those need their service. */
    struct host *outer = current_host;
    current_host = host;
    lua_State *thread = lua_newthread(L);
    current_host = outer;
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    struct fiber *fiber = must_alloc(whole_lines(sizeof *fiber));
    *fiber = (struct fiber){.L = thread, .reference = reference};
    list_init(&fiber->link);
    if (++vm->fiber_count == vm->fiber_warning_count) {
        if (host->wait_count >= vm->fiber_count / 2)
            log_warning(host->service, "%u coroutines are blocked; they may be piling up",
                        vm->fiber_count);
        vm->fiber_warning_count *= 4;
    }
    return *fiber_in(thread) = fiber;
}

struct fiber *fiber_take(lua_State *L, struct host *host)
{
    struct vm *vm = host->vm;
    struct fiber *fiber;
    if (LIKELY(vm->idle_count > 0)) {
        vm->idle_count--;
        fiber = CONTAINER_OF(list_shift(&vm->idle_fibers), struct fiber, link);
    } else {
        fiber = new_fiber(L, host);
    }
    fiber->host = host;
    fiber->state = FIBER_RUNNING;
    return fiber;
}

static NEVER_INLINE void free_fiber(struct fiber *fiber, struct vm *vm, lua_State *L)
{
    *fiber_in(fiber->L) = NULL;
    luaL_unref(L, LUA_REGISTRYINDEX, fiber->reference);
    vm->fiber_count--;
    free(fiber);
}

static void retire(struct fiber *fiber)
{
    struct vm *vm = fiber->host->vm;
    /* A hook that a service has left on it is not for its neighbours. */
    if (UNLIKELY(vm->idle_count == IDLE_FIBERS_KEPT || (vm->pool && lua_gethookmask(fiber->L)))) {
        free_fiber(fiber, vm, vm->L);
        return;
    }
    fiber->state = FIBER_IDLE;
    fiber->request = (struct request){0};
    fiber->untraced = fiber->is_profiled = false;
    /* At the front, for its stack is the warmest. */
    list_append(vm->idle_fibers.next, &fiber->link);
    vm->idle_count++;
}

void fibers_free_idle(lua_State *L, struct vm *vm)
{
    for (; vm->idle_count > 0; vm->idle_count--)
        free_fiber(CONTAINER_OF(list_shift(&vm->idle_fibers), struct fiber, link), vm, L);
}

/* Runs the `__close` of its pending variables. */
static void close_thread(struct host *host, lua_State *thread, lua_State *from)
{
    struct fiber *closer = host->running;
    host->running = NULL;
    if (!from)
        vm_enter(host, thread);
    host->vm->active = thread;
#if LUA_VERSION_RELEASE_NUM >= 50406
    lua_closethread(thread, from);
#elif LUA_VERSION_RELEASE_NUM == 50405
    lua_resetthread(thread, from);
#else
    lua_resetthread(thread);
#endif
    host->vm->active = from;
    if (!from) {
        vm_leave(host);
        interrupt_end_unwinding(host->vm, thread);
    }
    lua_settop(thread, 0);
    host->running = closer;
}

static NEVER_INLINE void end_trace(struct fiber *fiber, const char *event)
{
    trace_event(NULL, fiber, event, 0);
    free(fiber->trace_tag);
    fiber->trace_tag = NULL;
}

/* Whatever the fiber owed or awaited, it never will now. */
static void abandon(struct fiber *fiber, lua_State *L, const char *cause)
{
    struct host *host = fiber->host;
    const struct request *request = &fiber->request;
    list_remove(&fiber->link);
    if (fiber->wait.timer.session)
        wait_cancel(L, host, &fiber->wait);
    if (request->is_open && request->session != 0)
        route_fail(host_handle(host), request->source, request->session, "%s", cause);
    end_trace(fiber, "error");
    if (fiber->is_start && !service_is(host->service, SERVICE_ENDED))
        snlua_started(host, cause);
}

void fiber_kill(struct fiber *fiber, lua_State *from, const char *cause)
{
    struct host *host = fiber->host;
    lua_State *thread = fiber->L, *L = from ? from : host->vm->L;
    /* The stack keeps the thread while it closes, by when nothing can find its fiber. */
    lua_rawgeti(L, LUA_REGISTRYINDEX, fiber->reference);
    abandon(fiber, L, cause);
    free_fiber(fiber, host->vm, L);
    close_thread(host, thread, from);
    lua_pop(L, 1);
}

bool fiber_cancel(struct fiber *fiber, lua_State *L)
{
    if (fiber == fiber->host->running || fiber->state == FIBER_RUNNING ||
        fiber->state == FIBER_PAUSED)
        return false;
    fiber_kill(fiber, L, "the handler's coroutine was killed (outcome unknown)");
    return true;
}

static void end_in_error(struct fiber *fiber)
{
    struct host *host = fiber->host;
    lua_State *L = host->vm->L;
    /* One copy stays, for the `__close` handlers. */
    lua_checkstack(fiber->L, 1);
    lua_pushvalue(fiber->L, -1);
    char *cause = vm_take_error(host, fiber->L);
    lua_checkstack(L, LUA_MINSTACK);
    current_host = host; /* for finalizers */
    luaL_traceback(L, fiber->L, cause, 0);
    current_host = NULL;
    if (fiber->request.exists)
        log_error(host->service, "error in a request from :%08x: %s", fiber->request.source,
                  lua_tostring(L, -1));
    else
        log_error(host->service, "%s", lua_tostring(L, -1));
    lua_pop(L, 1);
    fiber_kill(fiber, NULL, cause);
    free(cause);
}

static NEVER_INLINE void report_no_reply(const struct fiber *fiber)
{
    const struct request *request = &fiber->request;
    log_warning(fiber->host->service, "Maybe forgot response session %d from :%08x",
                request->session, request->source);
    if (request->is_call)
        route_fail(host_handle(fiber->host), request->source, request->session,
                   "the handler returned without replying");
}

static inline void end_well(struct fiber *fiber)
{
    if (UNLIKELY(fiber->wait.timer.session))
        wait_cancel(fiber->host->vm->L, fiber->host, &fiber->wait);
    if (UNLIKELY(fiber->request.is_open && fiber->request.session != 0))
        report_no_reply(fiber);
    if (UNLIKELY(fiber->trace_tag))
        end_trace(fiber, "end");
    if (UNLIKELY(fiber->is_start)) {
        fiber->is_start = false;
        snlua_started(fiber->host, NULL);
    }
    retire(fiber);
}

static NEVER_INLINE void end_otherwise(struct fiber *fiber, int status)
{
    struct host *host = fiber->host;
    interrupt_end_unwinding(host->vm, fiber->L);
    if (host->has_exited) {
        char *cause = snlua_loss(host);
        fiber_kill(fiber, NULL, cause);
        free(cause);
    } else if (status == LUA_OK) {
        lua_settop(fiber->L, 0);
        end_well(fiber);
    } else if (status == LUA_YIELD) {
        /* The program has taken the coroutine over, and may resume it by itself. */
        abandon(fiber, host->vm->L,
                "the handler called coroutine.yield outside any coroutine of its own");
        free_fiber(fiber, host->vm, host->vm->L);
    } else {
        end_in_error(fiber);
    }
}

void fiber_resume(struct fiber *fiber, int arguments)
{
    struct host *host = fiber->host;
    host->running = fiber;
    fiber->state = FIBER_RUNNING;
    if (UNLIKELY(fiber->is_profiled))
        fiber->profile_ns -= clock_thread_cpu_ns();
    vm_enter(host, fiber->L);
    int results, status = lua_resume(fiber->L, NULL, arguments, &results);
    vm_leave(host);
    if (UNLIKELY(fiber->is_profiled))
        fiber->profile_ns += clock_thread_cpu_ns();
    host->running = NULL;

    bool is_blocked = status == LUA_YIELD && fiber->state != FIBER_RUNNING;
    if (UNLIKELY(host->vm->unwinding || !(is_blocked || status == LUA_OK))) {
        end_otherwise(fiber, status);
        return;
    }
    if (results > 0)
        lua_pop(fiber->L, results);
    if (!is_blocked)
        end_well(fiber);
}

NEVER_INLINE void host_run_ready(struct host *host)
{
    while (!host->pause && !host->has_exited) {
        struct list *link = list_shift(&host->woken);
        if (link) {
            wait_finish(host, &CONTAINER_OF(link, struct fiber, link)->wait, WAIT_WOKEN);
        } else if ((link = list_shift(&host->forked))) {
            struct fiber *fiber = CONTAINER_OF(link, struct fiber, link);
            fiber_resume(fiber, lua_gettop(fiber->L) - 1);
        } else {
            return;
        }
    }
}

NEVER_INLINE void host_run(struct host *host, lua_CFunction body, void *argument)
{
    if (host->has_exited)
        return;
    struct fiber *fiber = fiber_take(host->vm->L, host);
    lua_pushcfunction(fiber->L, body);
    lua_pushlightuserdata(fiber->L, argument);
    fiber_resume(fiber, 1);
    host_run_ready(host);
}
