/* Sending and calling. */
#include "lualib/skynet/api.h"
#include "node/codec/codec.h"

enum {
    ADDRESS = 1,
    PROTOCOL,
    VALUES
};

/* What the first two arguments of a send or a call say. */
struct target {
    struct address address;
    int type;
    int class; /* PROTOCOL, where the class then is, or 0 for the plain "lua" */
};

/* A local name with no owner becomes the handle 0, which no service has. */
static inline void check_target(lua_State *L, struct host *host, struct target *target)
{
    bool is_plain;
    host_check_address(L, ADDRESS, &target->address);
    target->type = protocol_check(L, host, PROTOCOL, &is_plain);
    target->class = is_plain ? 0 : PROTOCOL;
}

static inline struct message *pack_for(lua_State *L, const struct host *host,
                                       const struct target *target)
{
    struct message *message = protocol_pack_message(L, target->class, VALUES, &target->address);
    lua_settop(L, PROTOCOL);
    return message_stamp(message, host_handle(host), target->type, 0);
}

static HOT_PATH int l_send(lua_State *L)
{
    struct host *host = host_required(L);
    struct target target;
    check_target(L, host, &target);
    return send_message(L, host, &target.address, pack_for(L, host, &target));
}

static int l_rawsend(lua_State *L)
{
    struct host *host = host_required(L);
    struct target target;
    check_target(L, host, &target);
    struct message *message =
        message_stamp(payload_take(L, VALUES), host_handle(host), target.type, 0);
    return send_message(L, host, &target.address, message);
}

static int return_payload(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome != WAIT_REPLIED)
        return send_return_values(L, outcome, reply);
    dispatch_push_payload(L, current_host);
    return 2;
}

static int return_unpacked(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    lua_getfield(L, PROTOCOL, "unpack");
    if (outcome != WAIT_REPLIED || lua_tocfunction(L, -1) == protocol_unpack)
        return send_return_values(L, outcome, reply);
    dispatch_push_payload(L, current_host);
    return host_tail_call(L, 2);
}

static inline int call_within(lua_State *L, uint64_t timeout_ns)
{
    struct host *host = host_required(L);
    struct fiber *fiber = wait_check_fiber(L, host);
    struct target target;
    check_target(L, host, &target);
    return send_call(L, fiber, &target.address, pack_for(L, host, &target), timeout_ns,
                     LIKELY(!target.class) ? send_return_values : return_unpacked);
}

static HOT_PATH int l_call(lua_State *L)
{
    return call_within(L, HOST_USUAL_TIMEOUT);
}

static int l_calltimeout(lua_State *L)
{
    uint64_t timeout_ns = host_check_delay_ns(L, 1);
    lua_remove(L, 1);
    return call_within(L, timeout_ns);
}

static int l_rawcall(lua_State *L)
{
    struct host *host = host_required(L);
    struct fiber *fiber = wait_check_fiber(L, host);
    struct target target;
    check_target(L, host, &target);
    struct message *message = message_stamp(payload_take(L, VALUES), 0, target.type, 0);
    return send_call(L, fiber, &target.address, message, HOST_USUAL_TIMEOUT, return_payload);
}

int api_call_async(lua_State *L)
{
    struct host *host = host_required(L);
    luaL_checktype(L, 1, LUA_TFUNCTION);
    if (host->has_exited)
        return 0;
    /* The callback goes between the protocol and the values. */
    lua_rotate(L, 1, -1);
    struct target target = {.type = PTYPE_WATCH};
    bool is_watch = lua_tointeger(L, PROTOCOL) == PTYPE_WATCH;
    if (is_watch)
        host_check_address(L, ADDRESS, &target.address);
    else
        check_target(L, host, &target);
    lua_insert(L, VALUES);
    struct message *message = protocol_pack_message(L, target.class, VALUES + 1, &target.address);
    lua_settop(L, VALUES);
    if (host->running && host->running->trace_tag)
        trace_send(L, host, &target.address, host->running->trace_tag);
    struct wait *wait = wait_begin_callback(L, host, &target.address,
                                            is_watch ? HOST_NO_TIMEOUT : send_usual_timeout_ns());
    message_stamp(message, host_handle(host), target.type, wait->timer.session)->flags |=
        MESSAGE_CALL;
    enum send_result result = route_send_to(host->service, &target.address, message);
    if (result <= SEND_CROWDED) {
        wait->is_watch = is_watch;
        lua_pushinteger(L, wait->timer.session);
        return 1;
    }
    wait_cancel(L, host, wait);
    lua_pushnil(L);
    send_push_refusal(L, &target.address, result);
    return 2;
}

enum {
    SOURCE = 2,
    TYPE,
    SESSION,
    PAYLOAD
};

static int redirect(lua_State *L, struct host *host, int type)
{
    struct address to;
    host_check_address(L, ADDRESS, &to);
    uint32_t source = (uint32_t)luaL_checkinteger(L, SOURCE);
    int32_t session = (int32_t)luaL_checkinteger(L, SESSION);
    struct message *message = payload_take(L, PAYLOAD);
    message_stamp(message, source ? source : host_handle(host), type, session);

    struct request none = {0}, *request = host->running ? &host->running->request : &none;
    bool is_reply = message_is_reply(message);
    bool is_own_request = request->exists && request->session == session &&
                          request->source == (is_reply ? to.handle : message->source);
    if (is_own_request)
        request->is_open = false;
    /* When it is passed on from another coroutine, only its session tells that it is a call. */
    bool is_call =
        is_own_request ? request->is_call : is_wait_session(session) && type != PTYPE_CLIENT;
    if (is_call && !is_reply)
        message->flags |= MESSAGE_CALL;
    return send_message(L, host, &to, message);
}

static int l_redirect(lua_State *L)
{
    struct host *host = host_required(L);
    bool is_plain;
    return redirect(L, host, protocol_check(L, host, TYPE, &is_plain));
}

int api_redirect_raw(lua_State *L)
{
    lua_Integer type = luaL_checkinteger(L, TYPE);
    if (type < 0 || type > UINT8_MAX || type == PTYPE_WATCH)
        return luaL_error(L, "a message's type is from 0 to 255, other than %d", PTYPE_WATCH);
    return redirect(L, host_required(L), (int)type);
}

static int l_genid(lua_State *L)
{
    struct host *host = host_required(L);
    host->last_id = host->last_id < INT32_MAX - 1 ? host->last_id + 2 : 2;
    lua_pushinteger(L, host->last_id);
    return 1;
}

const luaL_Reg api_messaging_functions[] = {
    {"send", l_send},       {"rawsend", l_rawsend},
    {"call", l_call},       {"calltimeout", l_calltimeout},
    {"rawcall", l_rawcall}, {"redirect", l_redirect},
    {"genid", l_genid},     {0},
};
