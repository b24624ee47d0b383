/* Sends, calls and replies from Lua, and the words for their failures. */
#include "node/codec/codec.h"
#include "node/log/log.h"
#include "node/lua/runtime.h"

enum {
    TARGET_BYTES = 384
};

static uint64_t usual_timeout_ns = HOST_NO_TIMEOUT;

void send_configure(uint64_t call_timeout_ns)
{
    usual_timeout_ns = call_timeout_ns ? call_timeout_ns : HOST_NO_TIMEOUT;
}

uint64_t send_usual_timeout_ns(void)
{
    return usual_timeout_ns;
}

static NEVER_INLINE int report_unsent(lua_State *L, struct host *host, const struct address *to,
                                      enum send_result result)
{
    char target[TARGET_BYTES];
    route_describe(to, 0, target, sizeof target);
    if (result != SEND_NO_SERVICE)
        return luaL_error(L, "send failed: %s: %s", target, route_refusal(result));
    luaL_where(L, 1);
    log_warning(host->service, "%sdropped a message for %s: no such service", lua_tostring(L, -1),
                target);
    lua_pushnil(L);
    return 1;
}

int send_message(lua_State *L, struct host *host, const struct address *to, struct message *message)
{
    int32_t session = message->session;
    uint32_t caller = message->source;
    bool is_call = message->flags & MESSAGE_CALL;
    enum send_result result = route_send_to(host->service, to, message);
    if (UNLIKELY(result > SEND_CROWDED)) {
        if (!is_call)
            return report_unsent(L, host, to, result);
        route_fail(to->handle, caller, session, "%s", route_refusal(result));
        return 0;
    }
    lua_pushinteger(L, session);
    return UNLIKELY(result == SEND_CROWDED) ? host_pause(L, 1) : 1;
}

int host_send(lua_State *L, const struct address *to, int first)
{
    struct host *host = host_required(L);
    struct message *message = protocol_pack_message(L, 0, first, to);
    lua_settop(L, first - 1);
    return send_message(L, host, to,
                        message_stamp(message, host_handle(host), PTYPE_RESERVED_LUA, 0));
}

NEVER_INLINE void send_push_refusal(lua_State *L, const struct address *to, enum send_result result)
{
    char target[TARGET_BYTES];
    route_describe(to, 0, target, sizeof target);
    const char *opening = result == SEND_NO_SERVICE ? "call to invalid address" : "call failed:";
    lua_pushfstring(L, "%s %s: %s", opening, target, route_refusal(result));
}

NEVER_INLINE void send_push_failure(lua_State *L, const struct wait *wait,
                                    const struct message *error)
{
    char target[TARGET_BYTES];
    route_describe(&wait->to, error ? error->source : 0, target, sizeof target);
    lua_pushfstring(L, "call failed: %s: ", target);
    if (!error)
        lua_pushfstring(L, "timed out (%s)", wait->was_withdrawn ? "not sent" : "outcome unknown");
    else if (error->size == 0)
        lua_pushliteral(L, "the service answered with an error");
    else
        lua_pushlstring(L, error->data, error->size);
    lua_concat(L, 2);
}

HOT_PATH int send_return_values(lua_State *L, enum wait_outcome outcome,
                                const struct message *reply)
{
    if (LIKELY(outcome == WAIT_REPLIED))
        return codec_unpack_message(L, reply);
    send_push_failure(L, &current_host->running->wait, reply);
    return lua_error(L);
}

int send_call(lua_State *L, struct fiber *fiber, const struct address *to, struct message *message,
              uint64_t timeout_ns, host_continuation *then)
{
    struct host *host = fiber->host;
    if (UNLIKELY(fiber->trace_tag))
        trace_send(L, host, to, fiber->trace_tag);
    message->source = host_handle(host);
    message->session =
        wait_begin(fiber, timeout_ns == HOST_USUAL_TIMEOUT ? usual_timeout_ns : timeout_ns);
    message->flags |= MESSAGE_CALL;
    enum send_result result = route_send_to(host->service, to, message);
    if (UNLIKELY(result > SEND_CROWDED)) {
        wait_cancel(L, host, &fiber->wait);
        send_push_refusal(L, to, result);
        return lua_error(L);
    }
    fiber->wait.is_call = true;
    fiber->wait.to = *to;
    return host_wait(L, then);
}

int host_call(lua_State *L, const struct address *to, int first, uint64_t timeout_ns)
{
    struct fiber *fiber = wait_check_fiber(L, host_required(L));
    struct message *message = protocol_pack_message(L, 0, first, to);
    message->type = PTYPE_RESERVED_LUA;
    lua_settop(L, first - 1);
    return send_call(L, fiber, to, message, timeout_ns, send_return_values);
}

bool send_reply(struct host *host, uint32_t caller, int32_t session, struct message *message)
{
    message_stamp(message, host_handle(host), PTYPE_RESPONSE, session);
    enum send_result result = route_send(host->service, caller, message);
    if (UNLIKELY(result == SEND_TOO_LARGE)) {
        log_error(host->service, "a reply to :%08x is larger than max_message", caller);
        route_fail(host_handle(host), caller, session, "the reply is larger than max_message");
    }
    return result <= SEND_CROWDED;
}
