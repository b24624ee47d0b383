/* The C half of skynet.cluster. Each function's upvalue is the service's cache of nodes by name. */
#include "cluster/cluster.h"
#include "cluster/node.h"
#include "cluster/proxy.h"
#include "cluster/registry.h"
#include "cluster/watch.h"
#include "node/codec/codec.h"
#include "node/lua/host.h"
#include "node/service/names.h"

#include <unistd.h>

static int raise_error(lua_State *L, const struct error *err)
{
    return luaL_error(L, "%s", err->text);
}

static void need_cluster(lua_State *L)
{
    struct error err;
    if (cluster_start(&err) < 0)
        raise_error(L, &err);
}

static struct cluster_node *look_up_node(lua_State *L, int index)
{
    size_t size;
    lua_pushvalue(L, index);
    if (lua_type(L, index) != LUA_TSTRING)
        luaL_typeerror(L, index, "a node's name");
    const char *name = lua_tolstring(L, index, &size);
    need_cluster(L);
    struct error err;
    struct cluster_node *node = cluster_node_get(name, size, false, &err);
    if (!node)
        raise_error(L, &err);
    lua_pushlightuserdata(L, node);
    lua_rawset(L, lua_upvalueindex(1));
    return node;
}

/* Reads a node's name at `index`, and an address on that node after it. */
static void check_target(lua_State *L, int index, struct address *to)
{
    luaL_checkany(L, index + 1);
    lua_pushvalue(L, index);
    lua_rawget(L, lua_upvalueindex(1));
    struct cluster_node *node = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (UNLIKELY(!node))
        node = look_up_node(L, index);

    *to = (struct address){.outlet = &node->outlet};
    if (lua_type(L, ++index) == LUA_TSTRING) {
        to->name = lua_tolstring(L, index, &to->name_size);
        luaL_argcheck(L, to->name_size > 0 && to->name_size <= NAME_MAX_BYTES + 1, index,
                      "the name is empty or too long");
    } else {
        luaL_argexpected(L, lua_isnumber(L, index), index, "a handle or a name");
        lua_Integer handle = luaL_checkinteger(L, index);
        luaL_argcheck(L, handle > 0 && handle <= UINT32_MAX, index, "not a handle");
        to->handle = (uint32_t)handle;
    }
}

static int call(lua_State *L)
{
    struct address to;
    check_target(L, 1, &to);
    return host_call(L, &to, 3, HOST_USUAL_TIMEOUT);
}

static int call_with_timeout(lua_State *L)
{
    struct address to;
    uint64_t timeout_ns = host_check_delay_ns(L, 1);
    check_target(L, 2, &to);
    return host_call(L, &to, 4, timeout_ns);
}

static int send_values(lua_State *L)
{
    struct address to;
    check_target(L, 1, &to);
    return host_send(L, &to, 3);
}

static int query(lua_State *L)
{
    luaL_checkstring(L, 2);
    lua_settop(L, 2);
    lua_pushliteral(L, REGISTRY_ADDRESS);
    lua_insert(L, 2);
    return call(L);
}

static int proxy(lua_State *L)
{
    struct address to;
    check_target(L, 1, &to);
    struct error err;
    uint32_t handle = proxy_get(&to, &err);
    if (!handle)
        return raise_error(L, &err);
    lua_pushinteger(L, handle);
    return 1;
}

/* The limit is at `index`. */
static int start_listening(lua_State *L, struct cluster_listener *listener, int index)
{
    lua_Integer max_peers = luaL_optinteger(L, index, UINT32_MAX);
    luaL_argcheck(L, max_peers > 0, index, "maxclient must be positive");
    listener->max_peers = (uint32_t)MIN_OF(max_peers, UINT32_MAX);
    need_cluster(L);
    struct error err;
    if (cluster_listen(listener, &err) < 0)
        return raise_error(L, &err);
    lua_pushstring(L, listener->endpoint.host);
    lua_pushinteger(L, listener->endpoint.port);
    return 2;
}

/* A port and the limit are at `index`. */
static int listen_at_host(lua_State *L, const char *host, int index)
{
    struct cluster_listener listener = {0};
    struct error err;
    if (endpoint_set(&listener.endpoint, host, luaL_checkinteger(L, index), &err) < 0)
        return raise_error(L, &err);
    return start_listening(L, &listener, index + 1);
}

static int listen_at(lua_State *L)
{
    return listen_at_host(L, luaL_checkstring(L, 1), 2);
}

static int open_listener(lua_State *L)
{
    luaL_argexpected(L, lua_isstring(L, 1), 1, "a node's name or a port");
    if (lua_type(L, 1) != LUA_TSTRING)
        return listen_at_host(L, "0.0.0.0", 1);
    return start_listening(L, &(struct cluster_listener){.name = lua_tostring(L, 1)}, 2);
}

static int reload(lua_State *L)
{
    bool from_file = lua_isnoneornil(L, 1);
    if (!from_file)
        luaL_checktype(L, 1, LUA_TTABLE);
    need_cluster(L);
    struct listing listing = {0};
    struct error err;
    int status =
        from_file ? listing_read_file(&listing, &err) : listing_read_table(&listing, L, 1, &err);
    if (status == 0)
        cluster_reload(&listing);
    listing_free(&listing);
    return status == 0 ? 0 : raise_error(L, &err);
}

static int register_name(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    lua_Integer handle = luaL_optinteger(L, 2, service_handle(host_service(host_of(L))));
    luaL_argcheck(L, handle > 0 && handle <= UINT32_MAX, 2, "not a handle");
    struct error err;
    return registry_add(name, size, (uint32_t)handle, &err) == 0 ? 0 : raise_error(L, &err);
}

static int unregister_name(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    registry_remove(name, size);
    return 0;
}

static int registered(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    uint32_t handle = registry_find(name, size);
    lua_pushinteger(L, handle);
    return handle != 0;
}

/* ---- State that a raise must not leak, and the function that hears of nodes */

struct state {
    struct buffer report;
    int listener; /* a reference, or 0 */
};

static void close_state(lua_State *L, void *argument)
{
    struct state *state = argument;
    buffer_free(&state->report);
    if (state->listener)
        luaL_unref(L, LUA_REGISTRYINDEX, state->listener);
}

static struct state *state_of(lua_State *L)
{
    static const struct host_part part = {.size = sizeof(struct state), .close = close_state};
    return host_part(host_of(L), &part);
}

static int nodes(lua_State *L)
{
    need_cluster(L);
    struct buffer *report = &state_of(L)->report;
    report->size = 0;
    cluster_report(report);
    int count = codec_unpack(L, report->bytes, report->size);
    buffer_free(report);
    return count;
}

static int call_listener(lua_State *L)
{
    const struct cluster_event *event = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state_of(L)->listener);
    lua_pushstring(L, event->node);
    lua_pushboolean(L, event->up);
    lua_pushstring(L, event->cause);
    return host_tail_call(L, 3);
}

static void hear_event(struct service *watcher, const struct cluster_event *event)
{
    host_run(host_of_service(watcher), call_listener, (void *)event);
}

static int set_listener(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    need_cluster(L);
    struct state *state = state_of(L);
    int earlier = state->listener;
    lua_settop(L, 1);
    state->listener = luaL_ref(L, LUA_REGISTRYINDEX);
    if (earlier)
        luaL_unref(L, LUA_REGISTRYINDEX, earlier);
    watch_add(service_handle(host_service(host_of(L))), hear_event);
    cluster_dial_all();
    return 0;
}

static int nodename(lua_State *L)
{
    char host[HOST_CAPACITY] = "";
    gethostname(host, sizeof host - 1);
    lua_pushfstring(L, "%s%d", host, (int)getpid());
    return 1;
}

int luaopen_skynet_cluster_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"call", call},
        {"calltimeout", call_with_timeout},
        {"send", send_values},
        {"query", query},
        {"proxy", proxy},
        {"open", open_listener},
        {"listen", listen_at},
        {"reload", reload},
        {"register", register_name},
        {"unregister", unregister_name},
        {"registered", registered},
        {"nodes", nodes},
        {"set_listener", set_listener},
        {"nodename", nodename},
        {NULL, NULL},
    };
    luaL_newlibtable(L, functions);
    lua_newtable(L);
    luaL_setfuncs(L, functions, 1);
    return 1;
}
