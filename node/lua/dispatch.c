/* From a message to the Lua code that it is for. */
#include "node/codec/codec.h"
#include "node/log/log.h"
#include "node/lua/runtime.h"

/* A fiber has stopped inside a send. To the program no time passes there, so the message in hand
 * is kept, and the errand that resumes the fiber goes before everything in the mailbox. */
struct pause {
    struct errand errand;
    struct fiber *fiber;
    struct message *message;
};

static inline void finish_message(struct host *host)
{
    if (!list_is_empty(&host->woken) || !list_is_empty(&host->forked))
        host_run_ready(host);
    if (UNLIKELY(host->pause) && !host->pause->message)
        host->pause->message = host->message;
    else if (host->message)
        message_free(host->message);
    host->message = NULL;
}

static void resume_after_pause(struct errand *errand, struct service *service)
{
    struct pause *pause = CONTAINER_OF(errand, struct pause, errand);
    /* When the service has ended, dispatch_end_pause() follows. */
    if (!service)
        return;
    struct host *host = service->instance;
    struct fiber *fiber = pause->fiber;
    host->message = pause->message;
    host->pause = NULL;
    free(pause);
    fiber_resume(fiber, 0);
    finish_message(host);
}

void dispatch_end_pause(struct host *host, const char *cause)
{
    struct pause *pause = host->pause;
    if (!pause)
        return;
    fiber_kill(pause->fiber, NULL, cause);
    if (pause->message)
        message_free(pause->message);
    host->pause = NULL;
    free(pause);
}

static int return_results(lua_State *L, int status, lua_KContext results)
{
    return (int)results;
}

NEVER_INLINE int host_pause(lua_State *L, int results)
{
    struct host *host = host_required(L);
    struct fiber *fiber = host->running;
    if (!dispatch_can_pause(L, host) || host->pause || fiber->wait.timer.session ||
        !service_is(host->service, SERVICE_PAUSED))
        return results;
    host->pause = must_alloc(sizeof *host->pause);
    *host->pause = (struct pause){.errand.run = resume_after_pause, .fiber = fiber};
    mailbox_push_front(&host->service->mailbox, errand_message(&host->pause->errand));
    fiber->state = FIBER_PAUSED;
    return lua_yieldk(L, 0, results, return_results);
}

bool host_is_paused(const struct host *host)
{
    return host->pause != NULL;
}

void dispatch_push_payload(lua_State *L, struct host *host)
{
    if (host->message->owner && host->message->owner->expand)
        host->message = message_detach(host->message);
    lua_pushlightuserdata(L, host->message->data);
    lua_pushinteger(L, host->message->size);
}

/* ---- Requests. The functions that take `L` are the bodies of fibers. */

static inline void push_origin(lua_State *L, const struct message *message)
{
    lua_pushinteger(L, message->session);
    lua_pushinteger(L, message->source);
}

static inline void push_dispatch(lua_State *L, const struct host *host)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, host->slots[SLOT_LUA_DISPATCH]);
    push_origin(L, host->message);
}

static int serve_lua(lua_State *L)
{
    const struct host *host = current_host;
    push_dispatch(L, host);
    lua_callk(L, 2 + codec_unpack_message(L, host->message), 0, 0, return_results);
    return 0;
}

/* The dispatch function is at `index`, and its arguments are above it. */
static int call_observed(lua_State *L, const struct host *host, int index)
{
    if (host->slots[SLOT_OBSERVER] && host->message->type != PTYPE_RESERVED_DEBUG) {
        luaL_checkstack(L, 1, NULL);
        slot_push(L, host, SLOT_OBSERVER);
        lua_insert(L, index);
    }
    lua_callk(L, lua_gettop(L) - index, 0, 0, return_results);
    return 0;
}

static int serve_unknown(lua_State *L, struct host *host, const char *protocol)
{
    const struct message *message = host->message;
    struct request *request = &host->running->request;
    if (request->session == 0 && slot_push(L, host, SLOT_UNKNOWN_REQUEST) != LUA_TNIL) {
        int type = message->type;
        push_origin(L, message);
        dispatch_push_payload(L, host);
        if (protocol)
            lua_pushstring(L, protocol);
        else
            lua_pushinteger(L, type);
        return host_tail_call(L, 5);
    }
    const char *cause =
        protocol ? lua_pushfstring(L, "the service has no dispatch function for \"%s\"", protocol)
                 : lua_pushfstring(L, "the service has no protocol %d", (int)message->type);
    request->is_open = false;
    if (request->session != 0 && !request->is_call)
        route_fail(host_handle(host), request->source, request->session, "%s", cause);
    route_reject(host->service, message, cause);
    return 0;
}

static int serve_any(lua_State *L)
{
    enum {
        CLASS = 2,
        DISPATCH
    };
    struct host *host = current_host;
    if (host->message->type == PTYPE_RESERVED_LUA && !host->lua_protocol_is_exposed) {
        trace_request(L, host->running, -1);
        if (slot_push(L, host, SLOT_LUA_DISPATCH) == LUA_TNIL)
            return serve_unknown(L, host, "lua");
        int dispatch = lua_gettop(L);
        push_origin(L, host->message);
        codec_unpack_message(L, host->message);
        return call_observed(L, host, dispatch);
    }
    protocols_push(L, host);
    if (lua_rawgeti(L, 1, host->message->type) == LUA_TNIL)
        return serve_unknown(L, host, NULL);
    if (lua_getfield(L, CLASS, "dispatch") == LUA_TNIL) {
        lua_getfield(L, CLASS, "name");
        return serve_unknown(L, host, lua_tostring(L, -1));
    }
    if (host->takes_detours) {
        trace_request(L, host->running,
                      lua_getfield(L, CLASS, "trace") == LUA_TNIL ? -1 : lua_toboolean(L, -1));
        lua_settop(L, DISPATCH);
    }
    push_origin(L, host->message);
    lua_getfield(L, CLASS, "unpack");
    if (lua_tocfunction(L, -1) == protocol_unpack) {
        lua_pop(L, 1);
        codec_unpack_message(L, host->message);
    } else {
        dispatch_push_payload(L, host);
        lua_call(L, 2, LUA_MULTRET);
    }
    return call_observed(L, host, DISPATCH);
}

static inline struct fiber *take_request(struct host *host)
{
    const struct message *message = host->message;
    struct fiber *fiber = fiber_take(host->vm->L, host);
    fiber->request = (struct request){.source = message->source,
                                      .session = message->session,
                                      .exists = true,
                                      .is_call = message->flags & MESSAGE_CALL,
                                      .is_open = true};
    return fiber;
}

static inline void serve(struct fiber *fiber, lua_CFunction body)
{
    lua_pushcfunction(fiber->L, body);
    fiber_resume(fiber, 0);
}

/* A few scalars cannot fail to unpack, so they need no C function under the program's. */
static inline void serve_plainly(struct host *host)
{
    struct fiber *fiber = take_request(host);
    if (host->message->size > CELL_BYTES || host->limit_bytes) {
        serve(fiber, serve_lua);
        return;
    }
    vm_enter(host, fiber->L); /* for finalizers */
    push_dispatch(fiber->L, host);
    int count = codec_unpack_scalars(fiber->L, host->message, LUA_MINSTACK - 3);
    if (count < 0) {
        lua_settop(fiber->L, 0);
        lua_pushcfunction(fiber->L, serve_lua);
    }
    fiber_resume(fiber, count < 0 ? 0 : 2 + count);
}

/* ---- Replies */

static int report_unknown_reply(lua_State *L)
{
    slot_push(L, current_host, SLOT_UNKNOWN_RESPONSE);
    push_origin(L, current_host->message);
    dispatch_push_payload(L, current_host);
    return host_tail_call(L, 4);
}

static inline void take_reply(struct host *host)
{
    const struct message *message = host->message;
    struct wait *wait = wait_find(host, message->session);
    if (LIKELY(wait))
        wait_finish(host, wait, message->type == PTYPE_RESPONSE ? WAIT_REPLIED : WAIT_FAILED);
    else if (message->type == PTYPE_ERROR || is_wait_session(message->session))
        return;
    else if (host->slots[SLOT_UNKNOWN_RESPONSE])
        host_run(host, report_unknown_reply, NULL);
    else
        log_warning(host->service, "Unknown session : %d from :%08x", message->session,
                    message->source);
}

/* ---- skynet.forward_type and skynet.filter */

static void leave_to_program(struct message_owner *owner)
{
}

static struct message_owner program = {.release = leave_to_program};

bool dispatch_is_lent(const struct message *message)
{
    return message->owner == &program;
}

static struct message *lend(void *payload, size_t size, const struct message *like)
{
    struct message *message = message_wrap(payload, size, &program);
    message->flags |= like->flags & MESSAGE_CALL;
    return message_stamp(message, like->source, like->type, like->session);
}

/* A message of a mapped type changes its type, and its payload becomes the program's to free. */
static void forward(struct host *host)
{
    lua_State *L = host->vm->L;
    slot_push(L, host, SLOT_FORWARD_MAP);
    if (lua_rawgeti(L, -1, host->message->type) != LUA_TNIL) {
        struct message *original = message_detach(host->message);
        host->message = lend(original->data, original->size, original);
        host->message->type = (uint8_t)lua_tointeger(L, -1);
        if (!(original->flags & MESSAGE_INLINE))
            free(original);
    }
    lua_pop(L, 2);
}

static int run_filter(lua_State *L)
{
    enum {
        TYPE = 2,
        PAYLOAD,
        SIZE,
        SESSION,
        SOURCE
    };
    struct host *host = current_host;
    slot_push(L, host, SLOT_FILTER);
    lua_pushinteger(L, host->message->type);
    dispatch_push_payload(L, host);
    push_origin(L, host->message);
    lua_call(L, 5, 5);
    bool *is_taken = lua_touserdata(L, 1);
    *is_taken = lua_type(L, TYPE) == LUA_TBOOLEAN && !lua_toboolean(L, TYPE);
    if (*is_taken)
        return 0;
    int type = (int)luaL_checkinteger(L, TYPE);
    size_t size;
    const char *payload = payload_view(L, PAYLOAD, &size);
    struct message *original = host->message;
    if (payload != original->data || size != original->size) {
        host->message = message_copy(payload, size);
        host->message->flags |= original->flags & MESSAGE_CALL;
        message_free(original);
    }
    message_stamp(host->message, (uint32_t)lua_tointeger(L, SOURCE), type,
                  (int32_t)lua_tointeger(L, SESSION));
    return 0;
}

/* Returns whether the message goes on. A filter that returns false has dealt with it. */
static bool filter(struct host *host)
{
    bool is_taken = false;
    char *cause = vm_protect(host, run_filter, &is_taken, true);
    if (is_taken)
        return false;
    bool passed = !cause && !host->has_exited;
    if (!passed)
        route_reject(host->service, host->message, cause ? cause : "the service has exited");
    free(cause);
    return passed;
}

static NEVER_INLINE void take_long_way(struct host *host)
{
    if (host_intercept(host))
        return;
    /* The runtime's own reminders have no source, and are not the program's to see. */
    bool is_reminder = host->message->type == PTYPE_RESPONSE && host->message->source == 0 &&
                       host->message->size == 0;
    if (host->slots[SLOT_FORWARD_MAP] && !is_reminder)
        forward(host);
    if (host->slots[SLOT_FILTER] && !is_reminder && !filter(host))
        return;
    if (message_is_reply(host->message))
        take_reply(host);
    else if (host->message->type == PTYPE_TRACE)
        trace_expect(host, host->message);
    else
        serve(take_request(host), serve_any);
}

HOT_PATH void dispatch_message(struct service *service, struct message *message)
{
    struct host *host = service->instance;
    host->message = message;
    bool is_plain = LIKELY(!host->takes_detours);
    if (is_plain && message->type == PTYPE_RESERVED_LUA && LIKELY(host->slots[SLOT_LUA_DISPATCH]))
        serve_plainly(host);
    else if (is_plain && message->type == PTYPE_RESPONSE)
        take_reply(host);
    else
        take_long_way(host);
    finish_message(host);
}

void dispatch_timer(struct service *service, struct timer *timer)
{
    wait_finish(service->instance, CONTAINER_OF(timer, struct wait, timer), WAIT_TIMED_OUT);
    finish_message(service->instance);
}
