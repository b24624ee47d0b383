/* Waits and their sessions. A new session is the next whose place in the table is free, so a
 * look-up is one load, and a counter that has wrapped cannot meet a call that is still parked. */
#include "node/codec/codec.h"
#include "node/log/log.h"
#include "node/lua/runtime.h"

enum {
    SMALLEST_TABLE = CACHE_LINE / sizeof(struct wait *),
    KEPT_TABLE = 1024
};

static struct wait **place_of(const struct host *host, int32_t session)
{
    return &host->waits[(uint32_t)session / 2 & (host->wait_capacity - 1)];
}

static NEVER_INLINE void grow_table(struct host *host)
{
    struct wait **old = host->waits;
    uint32_t old_capacity = host->wait_capacity;
    host->wait_capacity = MAX_OF(old_capacity * 2, SMALLEST_TABLE);
    host->waits = must_zalloc(host->wait_capacity * sizeof(struct wait *));
    for (uint32_t i = 0; i < old_capacity; i++) {
        if (old[i])
            *place_of(host, old[i]->timer.session) = old[i];
    }
    free(old);
}

static inline int32_t enlist(struct host *host, struct wait *wait, uint64_t timeout_ns)
{
    if (UNLIKELY(host->wait_count >= host->wait_capacity / 2))
        grow_table(host);
    int32_t session = host->last_session;
    do
        session = session >= FIRST_SESSION && session < INT32_MAX ? session + 2 : FIRST_SESSION;
    while (*place_of(host, session));
    host->last_session = wait->timer.session = session;
    *place_of(host, session) = wait;
    host->wait_count++;
    if (timeout_ns != HOST_NO_TIMEOUT)
        timer_start(host->service, &wait->timer, timeout_ns);
    return session;
}

static NEVER_INLINE void forget_token(lua_State *L, struct fiber *fiber)
{
    slot_push(L, fiber->host, SLOT_SLEEPERS);
    lua_rawgeti(L, LUA_REGISTRYINDEX, fiber->token);
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    luaL_unref(L, LUA_REGISTRYINDEX, fiber->token);
    fiber->token = 0;
}

static inline void delist(lua_State *L, struct host *host, struct wait *wait)
{
    *place_of(host, wait->timer.session) = NULL;
    wait->timer.session = 0;
    if (heap_holds(&wait->timer.item))
        timer_stop(host->service, &wait->timer);
    if (UNLIKELY(--host->wait_count == 0 && host->wait_capacity > KEPT_TABLE)) {
        free(host->waits);
        host->waits = NULL;
        host->wait_capacity = 0;
    }
    struct fiber *fiber = wait_fiber(wait);
    if (fiber) {
        fiber->wakes_by_thread = false;
        if (UNLIKELY(fiber->token))
            forget_token(L, fiber);
    }
}

bool host_can_wait(lua_State *L)
{
    const struct fiber *fiber = current_host ? current_host->running : NULL;
    return fiber && lua_isyieldable(L) && (L == fiber->L || lua_isyieldable(fiber->L));
}

struct fiber *wait_check_fiber(lua_State *L, const struct host *host)
{
    if (LIKELY(host_can_wait(L)))
        return host->running;
    luaL_error(
        L, host->is_loading
               ? "cannot block while the service is loading; do this in skynet.start or skynet.init"
               : "attempt to yield across a C-call boundary: cannot block in a finalizer, or under "
                 "a function such as table.sort or gsub");
    return NULL;
}

int32_t wait_begin(struct fiber *fiber, uint64_t timeout_ns)
{
    if (UNLIKELY(fiber->wait.timer.session)) {
        list_remove(&fiber->link);
        wait_cancel(fiber->host->vm->active, fiber->host, &fiber->wait);
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a fiber's own wait is never freed */
    fiber->wait.is_call = false;
    fiber->waits_since_ns = task_lap_began_ns();
    return enlist(fiber->host, &fiber->wait, timeout_ns);
}

int32_t host_wait_begin(lua_State *L, uint64_t timeout_ns)
{
    return wait_begin(wait_check_fiber(L, host_required(L)), timeout_ns);
}

void host_allow_wakeup(lua_State *L)
{
    current_host->running->wakes_by_thread = true;
}

static int return_plainly(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome == WAIT_REPLIED)
        return codec_unpack_message(L, reply);
    if (outcome == WAIT_WOKEN)
        return 0;
    if (outcome == WAIT_TIMED_OUT)
        return RAISE(L, "timed out");
    lua_pushlstring(L, reply->data, reply->size);
    return lua_error(L);
}

static int continue_after_wait(lua_State *L, int status, lua_KContext session)
{
    struct fiber *fiber = current_host ? current_host->running : NULL;
    if (UNLIKELY(!fiber || fiber->ended_session != session))
        return luaL_error(L, "this coroutine was resumed while it was blocked in skynet; create it "
                             "with skynet.coroutine");
    fiber->ended_session = 0;
    trace_event(L, fiber, "resume", 0);
    bool by_message = fiber->outcome == WAIT_REPLIED || fiber->outcome == WAIT_FAILED;
    return fiber->then(L, fiber->outcome, by_message ? current_host->message : NULL);
}

int host_wait(lua_State *L, host_continuation *then)
{
    struct fiber *fiber = current_host->running;
    fiber->then = then ? then : return_plainly;
    fiber->state = list_is_empty(&fiber->link) ? FIBER_WAITING : FIBER_WOKEN;
    return lua_yieldk(L, 0, fiber->wait.timer.session, continue_after_wait);
}

bool host_wake(struct host *host, int32_t session)
{
    struct wait *wait = wait_find(host, session);
    struct fiber *fiber = wait ? wait_fiber(wait) : NULL;
    if (fiber && list_is_empty(&fiber->link)) {
        list_append(&host->woken, &fiber->link);
        if (fiber->state == FIBER_WAITING)
            fiber->state = FIBER_WOKEN;
    }
    return fiber != NULL;
}

struct wait *wait_begin_callback(lua_State *L, struct host *host, const struct address *to,
                                 uint64_t timeout_ns)
{
    int callback = luaL_ref(L, LUA_REGISTRYINDEX);
    size_t name_size = to && to->name ? to->name_size + 1 : 0;
    struct wait *wait = must_alloc(sizeof *wait + name_size);
    *wait = (struct wait){.callback = callback, .is_call = to != NULL};
    if (to)
        wait->to = *to;
    if (name_size > 0)
        wait->to.name = memcpy(wait + 1, to->name, name_size);
    enlist(host, wait, timeout_ns);
    return wait;
}

void wait_end_soon(struct host *host, const struct wait *wait)
{
    service_enqueue(host->service,
                    message_stamp(message_new(0), 0, PTYPE_RESPONSE, wait->timer.session));
}

NEVER_INLINE void wait_cancel(lua_State *L, struct host *host, struct wait *wait)
{
    struct fiber *fiber = wait_fiber(wait);
    /* In that case the name may have been collected with the coroutine that gave it. */
    bool was_left_behind =
        fiber && fiber->state != FIBER_RUNNING && lua_status(fiber->L) != LUA_YIELD;
    if (was_left_behind)
        log_warning(host->service, "a blocking call was made in a plain coroutine, which nothing "
                                   "will resume; use skynet.coroutine");
    else if (wait->is_call)
        route_forget(&wait->to, host_handle(host), wait->timer.session);
    if (wait->is_watch)
        observe_unwatch(wait->to.handle, host_handle(host), wait->timer.session);
    delist(L, host, wait);
    if (fiber) {
        list_remove(&fiber->link);
        fiber->state = FIBER_RUNNING;
    } else {
        luaL_unref(L, LUA_REGISTRYINDEX, wait->callback);
        free(wait);
    }
}

/* The stack holds the callback, its wait, and whether the call succeeded. */
static int report_call(lua_State *L)
{
    const struct wait *wait = lua_touserdata(L, 2);
    lua_remove(L, 2);
    if (lua_toboolean(L, 2))
        dispatch_push_payload(L, current_host);
    else
        send_push_failure(L, wait, current_host->message);
    return host_tail_call(L, lua_gettop(L) - 1);
}

static NEVER_INLINE void run_callback(struct host *host, struct wait *wait,
                                      enum wait_outcome outcome)
{
    struct fiber *fiber = fiber_take(host->vm->L, host);
    lua_State *L = fiber->L;
    if (wait->is_call)
        lua_pushcfunction(L, report_call);
    lua_rawgeti(L, LUA_REGISTRYINDEX, wait->callback);
    luaL_unref(L, LUA_REGISTRYINDEX, wait->callback);
    if (wait->is_call) {
        lua_pushlightuserdata(L, wait);
        lua_pushboolean(L, outcome == WAIT_REPLIED);
    }
    fiber_resume(fiber, wait->is_call ? 3 : 0);
    free(wait);
}

void wait_finish(struct host *host, struct wait *wait, enum wait_outcome outcome)
{
    int32_t session = wait->timer.session;
    if (UNLIKELY(outcome == WAIT_TIMED_OUT) && wait->is_call)
        wait->was_withdrawn = route_forget(&wait->to, host_handle(host), session);
    delist(host->vm->L, host, wait);
    struct fiber *fiber = wait_fiber(wait);
    if (!fiber) {
        run_callback(host, wait, outcome);
        return;
    }
    if (UNLIKELY(fiber->state == FIBER_WOKEN))
        list_remove(&fiber->link);
    fiber->ended_session = session;
    fiber->outcome = outcome;
    fiber_resume(fiber, 0);
}

void waits_end_all(struct host *host, const char *cause)
{
    /* A `__close` handler may add waits, or make the table grow. */
    for (uint32_t at = 0; host->wait_count > 0; at++) {
        struct wait *wait = host->waits[at & (host->wait_capacity - 1)];
        if (wait && wait->callback)
            wait_cancel(host->vm->L, host, wait);
        else if (wait)
            fiber_kill(wait_fiber(wait), NULL, cause);
    }
    free(host->waits);
    host->waits = NULL;
    host->wait_capacity = 0;
}
