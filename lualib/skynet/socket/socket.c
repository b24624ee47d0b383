/* skynet.socket: sockets that a coroutine reads as if they blocked. */
#include "lualib/skynet/socket/entry.h"

#include "node/log/log.h"

#include <unistd.h>

static void check_callback(lua_State *L, int index)
{
    lua_settop(L, MAX_OF(lua_gettop(L), index));
    if (!lua_isnil(L, index) && luaL_getmetafield(L, index, "__call") == LUA_TNIL)
        luaL_checktype(L, index, LUA_TFUNCTION);
}

static int push_failure(lua_State *L, const char *reason)
{
    lua_pushnil(L);
    lua_pushstring(L, reason);
    return 2;
}

/* ---- Opening */

static int push_timed_out(lua_State *L)
{
    struct endpoint endpoint;
    char text[ENDPOINT_TEXT_CAPACITY];
    check_endpoint(L, 1, &endpoint);
    lua_pushnil(L);
    lua_pushfstring(L, "cannot connect to %s: timed out", endpoint_text(&endpoint, text));
    return 2;
}

/* Sees the id on top of the host that was dialled, or of nil. */
static int finish_open(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    struct entry *entry = entry_find(L, -1);
    if (!entry)
        return push_failure(L, "socket closed");
    if (entry->connecting) {
        if (outcome == WAIT_TIMED_OUT)
            push_timed_out(L);
        else
            push_failure(L, entry->failure ? entry->failure : "socket closed");
        socket_close(entry->id, 0, SOCKET_DISCARD);
        entry_remove(L, entry);
        return 2;
    }
    entry->waiter = 0;
    if (lua_isstring(L, -2)) {
        struct entries *entries = entries_of(host_of(L));
        free(entries->dialled);
        entries->dialled = must_strdup(lua_tostring(L, -2));
    }
    return 1;
}

static int wait_for_connection(lua_State *L, struct entry *entry, int32_t session)
{
    entry->connecting = true;
    entry->waiter = session;
    lua_pushinteger(L, entry->id);
    return host_wait(L, finish_open);
}

static int socket_open(lua_State *L)
{
    struct endpoint endpoint;
    check_endpoint(L, 1, &endpoint);
    luaL_argcheck(L, endpoint.port != 0, 2, "Invalid port 0");
    uint64_t timeout_ns = luaL_opt(L, host_check_delay_ns, 3, HOST_NO_TIMEOUT);
    lua_pushstring(L, endpoint.host);
    int32_t session = host_wait_begin(L, timeout_ns);
    return wait_for_connection(L, entry_add(L, socket_connect(entry_owner(L), &endpoint)), session);
}

static int socket_dialed(lua_State *L)
{
    lua_pushstring(L, entries_of(host_of(L))->dialled);
    return 1;
}

static struct entry *push_new_entry(lua_State *L, int id, const struct error *err)
{
    push_socket_id(L, id, err);
    return entry_add(L, id);
}

static int socket_listen_on(lua_State *L)
{
    struct endpoint endpoint;
    if (!check_ready_endpoint(L, 1, &endpoint))
        return retry_with_address(L, 1, socket_listen_on);
    union ip_address bound;
    struct error err;
    char host[IP_TEXT_CAPACITY];
    int id = socket_listen(entry_owner(L), &endpoint, check_backlog(L, 3), &bound, &err);
    push_new_entry(L, id, &err)->is_listener = true;
    lua_pushstring(L, ip_host_text(&bound, host));
    lua_pushinteger(L, ip_port(&bound));
    return 3;
}

static int bind_descriptor(lua_State *L, int fd)
{
    struct error err;
    int id = socket_borrow(entry_owner(L), fd, &err);
    if (id < 0)
        return push_failure(L, err.text);
    push_new_entry(L, id, &err);
    return 1;
}

static int socket_bind(lua_State *L)
{
    return bind_descriptor(L, (int)luaL_checkinteger(L, 1));
}

static int socket_stdin(lua_State *L)
{
    return bind_descriptor(L, STDIN_FILENO);
}

static int socket_start_reading(lua_State *L)
{
    int id = check_socket_id(L, 1);
    check_callback(L, 2);
    struct entry *entry = entry_find(L, 1);
    if (entry && !entry->is_listener && !entry->paused)
        return luaL_error(L, "socket is not closed: %d is started in this service already", id);

    struct error err;
    enum socket_start_result result = socket_start(id, entry_owner(L), &err);
    if (result == SOCKET_REFUSED)
        return push_failure(L, err.text);
    if (!entry)
        entry = entry_add(L, id);
    entry->paused = false;
    if (!lua_isnil(L, 2))
        entry_set_callback(L, entry, ON_ARRIVAL, 2);
    if (result == SOCKET_CONNECTING) {
        lua_pushnil(L);
        return wait_for_connection(L, entry, host_wait_begin(L, HOST_NO_TIMEOUT));
    }
    lua_pushinteger(L, id);
    return 1;
}

/* ---- UDP */

static int open_udp(lua_State *L, const struct endpoint *own, const struct endpoint *peer,
                    int callback)
{
    struct error err;
    check_callback(L, callback);
    int id = socket_udp(entry_owner(L), own, peer, &err);
    entry_set_callback(L, push_new_entry(L, id, &err), ON_ARRIVAL, callback);
    return 1;
}

static int socket_udp_open(lua_State *L)
{
    struct endpoint own;
    if (lua_isnoneornil(L, 2))
        return open_udp(L, NULL, NULL, 1);
    if (!check_ready_endpoint(L, 2, &own))
        return retry_with_address(L, 2, socket_udp_open);
    return open_udp(L, &own, NULL, 1);
}

static int socket_udp_listen(lua_State *L)
{
    struct endpoint own;
    if (!check_ready_endpoint(L, 1, &own))
        return retry_with_address(L, 1, socket_udp_listen);
    return open_udp(L, &own, NULL, 3);
}

static int socket_udp_dial(lua_State *L)
{
    struct endpoint peer;
    if (!check_ready_endpoint(L, 1, &peer))
        return retry_with_address(L, 1, socket_udp_dial);
    return open_udp(L, NULL, &peer, 3);
}

static int socket_udp_connect(lua_State *L)
{
    struct endpoint peer;
    struct error err;
    int id = check_socket_id(L, 1);
    if (!check_ready_endpoint(L, 2, &peer))
        return retry_with_address(L, 2, socket_udp_connect);
    check_callback(L, 4);
    if (socket_udp_aim(id, &peer, &err))
        return luaL_error(L, "%s", err.text);
    if (lua_isnil(L, 4))
        return 0;
    struct entry *entry = entry_find(L, 1);
    if (!entry && socket_start(id, entry_owner(L), &err) == SOCKET_REFUSED)
        return luaL_error(L, "%s", err.text);
    entry_set_callback(L, entry ? entry : entry_add(L, id), ON_ARRIVAL, 4);
    return 0;
}

/* ---- Closing and handing over */

static int finish_close(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    struct entry *entry = entry_find(L, 1);
    if (entry)
        entry_remove(L, entry);
    return 0;
}

static void say_farewell(lua_State *L, struct entry *entry)
{
    if (entry->callbacks[ON_FAREWELL] == LUA_REFNIL)
        return;
    int id = entry->id;
    size_t size;
    lua_rawgeti(L, LUA_REGISTRYINDEX, entry->callbacks[ON_FAREWELL]);
    int status = lua_pcall(L, 0, 1, 0);
    const char *text = lua_tolstring(L, -1, &size);
    if (status != LUA_OK) {
        log_error(host_service(host_of(L)), "socket %d's farewell: %s", id, text ? text : "failed");
    } else if (text) {
        /* The program's own last write may have been over the limit. */
        socket_set_send_limit(id, SIZE_MAX);
        socket_send(id, text, size, SOCKET_BULK);
    }
}

static int socket_close_own(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (!entry || entry->closing)
        return 0;
    entry->closing = true;
    say_farewell(L, entry);
    if (!(entry = entry_find(L, 1)))
        return 0;
    bool will_hear = socket_close(entry->id, own_handle(L), SOCKET_FLUSH);
    if (!host_can_wait(L) || (entry->ended && !entry->reader && !will_hear))
        return finish_close(L, WAIT_WOKEN, NULL);
    /* The reader and the onclose callback come first. With no event to wait for, all that they
     * need is in the mailbox already. */
    entry->closer = host_wait_begin(L, will_hear ? HOST_NO_TIMEOUT : 0);
    return host_wait(L, finish_close);
}

static int socket_close_fd(lua_State *L)
{
    luaL_argcheck(L, !entry_find(L, 1), 1, "started in this service; use socket.close instead");
    socket_close(check_socket_id(L, 1), 0, SOCKET_FLUSH);
    return 0;
}

static int socket_shutdown(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (entry)
        socket_close(entry->id, 0, SOCKET_DISCARD);
    return 0;
}

static int socket_hand_over(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (!entry) {
        socket_abandon((int)lua_tointeger(L, 1), own_handle(L), NULL, 0);
        return 0;
    }
    socket_abandon(entry->id, own_handle(L), unread_bytes(&entry->unread),
                   unread_size(&entry->unread));
    entry_remove(L, entry);
    return 0;
}

/* ---- Settings and questions */

static int socket_pause_reading(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (entry) {
        entry->paused = true;
        socket_pause(entry->id, true);
    }
    return 0;
}

static int socket_limit(lua_State *L)
{
    entry_check(L, 1)->limit = luaL_opt(L, check_byte_count, 2, 0);
    return 0;
}

static int socket_warning(lua_State *L)
{
    check_callback(L, 2);
    entry_set_callback(L, entry_check(L, 1), ON_WARNING, 2);
    return 0;
}

static int set_if_held(lua_State *L, enum callback which)
{
    check_callback(L, 2);
    struct entry *entry = entry_find(L, 1);
    if (entry)
        entry_set_callback(L, entry, which, 2);
    return 0;
}

static int socket_onclose(lua_State *L)
{
    return set_if_held(L, ON_CLOSE);
}

static int socket_farewell(lua_State *L)
{
    return set_if_held(L, ON_FAREWELL);
}

static int socket_invalid(lua_State *L)
{
    lua_pushboolean(L, !entry_find(L, 1));
    return 1;
}

static int socket_disconnected(lua_State *L)
{
    struct entry *entry = entry_find(L, 1);
    if (entry)
        lua_pushboolean(L, entry->ended);
    return entry ? 1 : 0;
}

int luaopen_skynet_socket(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"open", socket_open},
        {"dialed", socket_dialed},
        {"listen", socket_listen_on},
        {"bind", socket_bind},
        {"stdin", socket_stdin},
        {"start", socket_start_reading},
        {"read", lua_socket_read},
        {"readline", lua_socket_readline},
        {"readall", lua_socket_readall},
        {"block", lua_socket_block},
        {"header", lua_socket_header},
        {"write", lua_socket_write},
        {"lwrite", lua_socket_lwrite},
        {"unsent", lua_socket_unsent},
        {"received", lua_socket_received},
        {"sendlimit", lua_socket_sendlimit},
        {"udp", socket_udp_open},
        {"udp_listen", socket_udp_listen},
        {"udp_dial", socket_udp_dial},
        {"udp_connect", socket_udp_connect},
        {"udp_address", lua_socket_udp_address},
        {"sendto", lua_socket_sendto},
        {"close", socket_close_own},
        {"close_fd", socket_close_fd},
        {"shutdown", socket_shutdown},
        {"abandon", socket_hand_over},
        {"pause", socket_pause_reading},
        {"limit", socket_limit},
        {"warning", socket_warning},
        {"onclose", socket_onclose},
        {"farewell", socket_farewell},
        {"invalid", socket_invalid},
        {"disconnected", socket_disconnected},
        {"netstat", lua_socket_netstat},
        {"resolve", lua_socket_resolve},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
