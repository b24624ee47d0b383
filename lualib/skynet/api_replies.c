/* Answering requests, at once or later. */
#include "lualib/skynet/api.h"

#define NO_REQUEST "No session: this coroutine has no request, or has answered it already"

static inline bool has_open_request(const struct host *host)
{
    return host->running && host->running->request.is_open;
}

static inline struct request *check_open_request(lua_State *L, const struct host *host)
{
    if (UNLIKELY(!has_open_request(host)))
        luaL_error(L, NO_REQUEST);
    return &host->running->request;
}

static inline int answer(lua_State *L, struct host *host, struct request *request,
                         struct message *reply)
{
    request->is_open = false;
    trace_event(L, host->running, "response", 0);
    lua_settop(L, 0);
    if (request->session == 0 && reply)
        message_free(reply);
    lua_pushboolean(L, request->session != 0 &&
                           send_reply(host, request->source, request->session, reply));
    return 1;
}

static int l_ret(lua_State *L)
{
    struct host *host = host_required(L);
    struct message *reply = payload_take(L, 1);
    if (LIKELY(has_open_request(host)))
        return answer(L, host, &host->running->request, reply);
    message_free(reply);
    return luaL_error(L, NO_REQUEST);
}

/* Pushes `ret` and `pack` as the program has them, if it has replaced either. A service that has
 * not done so by its first reply after starting is not asked again. */
static NEVER_INLINE bool push_reply_functions(lua_State *L, struct host *host)
{
    luaL_checkstack(L, 6, NULL);
    bool has_own_ret = api_push_replacement(L, host, "ret", l_ret);
    if (!has_own_ret) {
        lua_pop(L, 1);
        lua_pushcfunction(L, l_ret);
    }
    if (api_push_replacement(L, host, "pack", protocol_pack))
        return true;
    lua_pop(L, has_own_ret ? 1 : 2);
    if (has_own_ret)
        lua_pushcfunction(L, protocol_pack);
    else
        host->replies_plainly = !host->launch;
    return has_own_ret;
}

static HOT_PATH int l_retpack(lua_State *L)
{
    struct host *host = host_required(L);
    if (UNLIKELY(!host->replies_plainly) && push_reply_functions(L, host)) {
        lua_rotate(L, 1, 2);
        lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
        return host_tail_call(L, lua_gettop(L) - 1);
    }
    struct request *request = check_open_request(L, host);
    struct address caller = {.handle = request->source};
    return answer(L, host, request,
                  request->session ? protocol_pack_message(L, 0, 1, &caller) : NULL);
}

static int l_context(lua_State *L)
{
    const struct fiber *fiber = host_required(L)->running;
    lua_settop(L, 0);
    lua_settop(L, 2);
    if (fiber && fiber->request.is_open) {
        lua_pushinteger(L, fiber->request.session);
        lua_replace(L, 1);
    }
    if (fiber && fiber->request.exists) {
        lua_pushinteger(L, fiber->request.source);
        lua_replace(L, 2);
    }
    return 2;
}

static int l_ignoreret(lua_State *L)
{
    struct fiber *fiber = host_required(L)->running;
    if (fiber)
        fiber->request.is_open = false;
    return 0;
}

/* ---- Deferred replies. A response knows its request by a number, since it may outlive it. */

struct responses {
    struct map requests_by_number;
    lua_Integer last_number;
    struct host *host;
};

static void fail_responses(lua_State *L, void *state)
{
    struct responses *responses = state;
    MAP_EACH (entry, &responses->requests_by_number) {
        const struct request *request = entry->value;
        route_fail(host_handle(responses->host), request->source, request->session,
                   "%s (outcome unknown)", responses->host->service->end_cause);
        free(entry->value);
    }
    map_free(&responses->requests_by_number);
}

static const struct host_part responses_part = {.size = sizeof(struct responses),
                                                .close = fail_responses};

static void drop_responses(struct host *host, uint32_t caller)
{
    struct responses *responses = host_part(host, &responses_part);
    struct map kept = {0};
    MAP_EACH (entry, &responses->requests_by_number) {
        if (((struct request *)entry->value)->source == caller)
            free(entry->value);
        else
            map_put(&kept, entry->id, entry->value);
    }
    map_free(&responses->requests_by_number);
    responses->requests_by_number = kept;
}

enum {
    NUMBER = 1,
    OWNER,
    PACK
};

static int respond(lua_State *L)
{
    struct host *host = host_required(L);
    struct map *requests =
        &((struct responses *)host_part(host, &responses_part))->requests_by_number;
    uint64_t number = (uint64_t)lua_tointeger(L, lua_upvalueindex(NUMBER));
    bool is_ours =
        lua_tointeger(L, lua_upvalueindex(OWNER)) == (host_handle(host) & HANDLE_COUNTER_MASK);
    const struct request *pending = is_ours ? map_get(requests, number) : NULL;
    if (lua_type(L, 1) == LUA_TSTRING && strcmp(lua_tostring(L, 1), "TEST") == 0) {
        lua_pushboolean(L, pending && !handle_is_gone(pending->source));
        return 1;
    }
    if (number == 0)
        return luaL_error(L, "Can't response more than once");

    struct request request = pending ? *pending : (struct request){0};
    struct message *reply = NULL;
    if (pending && lua_toboolean(L, 1) && lua_isnil(L, lua_upvalueindex(PACK))) {
        reply = protocol_pack_message(L, 0, 2, &(struct address){.handle = request.source});
    } else if (pending && lua_toboolean(L, 1)) {
        lua_copy(L, lua_upvalueindex(PACK), 1);
        lua_call(L, lua_gettop(L) - 1, 2);
        reply = payload_take(L, 1);
    }
    bool arrives = false;
    if (reply) {
        arrives = send_reply(host, request.source, request.session, reply);
    } else if (pending) {
        arrives = !handle_is_gone(request.source);
        const char *cause =
            lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "the service refused the request";
        route_fail(host_handle(host), request.source, request.session, "%s", cause);
    }
    if (pending)
        free(map_remove(requests, number));
    lua_settop(L, 0);
    lua_pushinteger(L, 0);
    lua_replace(L, lua_upvalueindex(NUMBER));
    lua_pushboolean(L, arrives);
    return 1;
}

static int do_nothing(lua_State *L)
{
    return 0;
}

static int l_response(lua_State *L)
{
    struct host *host = host_required(L);
    struct request *request = check_open_request(L, host);
    struct responses *responses = host_part(host, &responses_part);
    lua_settop(L, 1);
    if (!host->replies_plainly && lua_isnil(L, 1) && push_reply_functions(L, host))
        lua_replace(L, 1);
    if (request->session == 0) {
        lua_pushcfunction(L, do_nothing);
    } else {
        lua_pushinteger(L, ++responses->last_number);
        lua_pushinteger(L, host_handle(host) & HANDLE_COUNTER_MASK);
        lua_pushvalue(L, 1);
        lua_pushcclosure(L, respond, PACK);
        responses->host = host;
        map_put(&responses->requests_by_number, (uint64_t)responses->last_number,
                must_copy(request, sizeof *request));
    }
    request->is_open = false;
    return 1;
}

static bool is_same(const struct address *a, const struct address *b)
{
    return b->handle ? a->handle == b->handle : a->name && strcmp(a->name, b->name) == 0;
}

static int l_term(lua_State *L)
{
    struct host *host = host_required(L);
    struct address gone;
    host_check_address(L, 1, &gone);
    uint32_t target = gone.handle;
    drop_responses(host, target);
    for (uint32_t i = 0; i < host->wait_capacity; i++) {
        const struct wait *wait = host->waits[i];
        if (wait && wait->is_call && is_same(&wait->to, &gone))
            route_fail(target, host_handle(host), wait->timer.session,
                       "the service was declared gone (outcome unknown)");
    }
    return 0;
}

const luaL_Reg api_reply_functions[] = {
    {"ret", l_ret},
    {"retpack", l_retpack},
    {"context", l_context},
    {"ignoreret", l_ignoreret},
    {"response", l_response},
    {"term", l_term},
    {0},
};
