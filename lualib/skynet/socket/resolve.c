/* Look-ups that block a fiber, and not its worker. */
#include "lualib/skynet/socket/common.h"

#include "node/sched/loop.h"
#include "node/socket/lookup.h"

struct request {
    struct loop_job job;
    struct lookup lookup;
    uint32_t handle;
    int32_t session;
    struct endpoint endpoint;
};

static void answer(struct lookup *lookup, const struct lookup_result *result)
{
    struct request *request = CONTAINER_OF(lookup, struct request, lookup);
    struct message *reply = message_copy(result, sizeof *result);
    route_send(NULL, request->handle, message_stamp(reply, 0, PTYPE_RESPONSE, request->session));
    free(request);
}

static void ask(struct loop_job *job)
{
    struct request *request = CONTAINER_OF(job, struct request, job);
    lookup_start(&request->lookup, request->endpoint.host);
}

static int wait_for_lookup(lua_State *L, const struct endpoint *endpoint, host_continuation *then)
{
    struct request request = {.job.run = ask, .lookup.done = answer, .endpoint = *endpoint};
    request.handle = own_handle(L);
    request.session = host_wait_begin(L, HOST_NO_TIMEOUT);
    struct request *posted = must_alloc(sizeof *posted);
    *posted = request;
    loop_post(&posted->job);
    return host_wait(L, then);
}

static struct lookup_result result_in(const struct message *reply)
{
    struct lookup_result found = {.failure = "the wait was cut short"};
    if (reply && reply->source == 0 && reply->size == sizeof found)
        memcpy(&found, reply->data, sizeof found);
    return found;
}

bool check_ready_endpoint(lua_State *L, int index, struct endpoint *endpoint)
{
    struct lookup_result found;
    check_endpoint(L, index, endpoint);
    return lookup_numeric(endpoint->host, &found) || !host_can_wait(L);
}

static int push_addresses(lua_State *L, const char *host, const struct lookup_result *found)
{
    if (found->failure)
        return luaL_error(L, "cannot look up %s: %s", host, found->failure);
    lua_createtable(L, (int)found->count, 0);
    for (size_t i = 0; i < found->count; i++) {
        char text[IP_TEXT_CAPACITY];
        lua_pushstring(L, ip_host_text(&found->addresses[i], text));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int list_addresses(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    struct lookup_result found = result_in(reply);
    return push_addresses(L, lua_tostring(L, 1), &found);
}

int lua_socket_resolve(lua_State *L)
{
    struct endpoint endpoint;
    lua_settop(L, 1);
    lua_pushinteger(L, 0);
    if (!check_ready_endpoint(L, 1, &endpoint))
        return wait_for_lookup(L, &endpoint, list_addresses);
    struct lookup_result found;
    lookup_blocking(endpoint.host, &found);
    return push_addresses(L, endpoint.host, &found);
}

static int call_again(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    lua_CFunction again = lua_tocfunction(L, -1);
    int index = (int)lua_tointeger(L, -2);
    struct lookup_result found = result_in(reply);
    struct endpoint endpoint;
    char text[IP_TEXT_CAPACITY];
    lua_pop(L, 2);
    check_endpoint(L, index, &endpoint);
    if (found.failure)
        return push_addresses(L, endpoint.host, &found);
    lua_pushstring(L, ip_host_text(lookup_prefer(&found, AF_INET), text));
    lua_replace(L, index);
    lua_pushinteger(L, endpoint.port);
    lua_replace(L, index + 1);
    return again(L);
}

int retry_with_address(lua_State *L, int index, lua_CFunction again)
{
    struct endpoint endpoint;
    check_endpoint(L, index, &endpoint);
    lua_settop(L, MAX_OF(lua_gettop(L), index + 1));
    lua_pushinteger(L, index);
    lua_pushcfunction(L, again);
    return wait_for_lookup(L, &endpoint, call_again);
}
