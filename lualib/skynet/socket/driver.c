/* skynet.socketdriver: sockets whose events come as messages of the "socket" protocol. */
#include "lualib/skynet/socket/common.h"
#include "lualib/skynet/socket/unread.h"

#define BUFFER_TYPE "socketdriver.buffer"

static struct socket_owner owner_of(lua_State *L)
{
    return (struct socket_owner){own_handle(L)};
}

static int driver_listen(lua_State *L)
{
    struct endpoint endpoint;
    union ip_address bound;
    struct error err;
    if (!check_ready_endpoint(L, 1, &endpoint))
        return retry_with_address(L, 1, driver_listen);
    int id = socket_listen(owner_of(L), &endpoint, check_backlog(L, 3), &bound, &err);
    return push_socket_id(L, id, &err);
}

static int driver_connect(lua_State *L)
{
    struct endpoint endpoint;
    check_endpoint(L, 1, &endpoint);
    luaL_argcheck(L, endpoint.port != 0, 2, "Invalid port 0");
    lua_pushinteger(L, socket_connect(owner_of(L), &endpoint));
    return 1;
}

static int driver_bind(lua_State *L)
{
    struct error err;
    return push_socket_id(L, socket_borrow(owner_of(L), (int)luaL_checkinteger(L, 1), &err), &err);
}

static int driver_start(lua_State *L)
{
    struct error err;
    socket_start(check_socket_id(L, 1), owner_of(L), &err);
    return 0;
}

static int driver_pause(lua_State *L)
{
    socket_pause(check_socket_id(L, 1), true);
    return 0;
}

/* Every connection has TCP_NODELAY from the start. */
static int driver_nodelay(lua_State *L)
{
    check_socket_id(L, 1);
    return 0;
}

static int driver_forward(lua_State *L)
{
    uint32_t target = (uint32_t)luaL_checkinteger(L, 2);
    luaL_argcheck(L, target != 0 && handle_is_local(target), 2, "not a handle on this node");
    socket_forward(check_socket_id(L, 1), target, (uint32_t)luaL_optinteger(L, 3, 0));
    return 0;
}

static int driver_close(lua_State *L)
{
    socket_close(check_socket_id(L, 1), 0, SOCKET_FLUSH);
    return 0;
}

static int driver_shutdown(lua_State *L)
{
    socket_close(check_socket_id(L, 1), 0, SOCKET_DISCARD);
    return 0;
}

static int driver_udp_listen(lua_State *L)
{
    struct endpoint own;
    struct error err;
    if (!check_ready_endpoint(L, 1, &own))
        return retry_with_address(L, 1, driver_udp_listen);
    return push_socket_id(L, socket_udp(owner_of(L), &own, NULL, &err), &err);
}

static int driver_udp(lua_State *L)
{
    struct error err;
    if (!lua_isnoneornil(L, 1))
        return driver_udp_listen(L);
    return push_socket_id(L, socket_udp(owner_of(L), NULL, NULL, &err), &err);
}

static int driver_udp_dial(lua_State *L)
{
    struct endpoint peer;
    struct error err;
    if (!check_ready_endpoint(L, 1, &peer))
        return retry_with_address(L, 1, driver_udp_dial);
    return push_socket_id(L, socket_udp(owner_of(L), NULL, &peer, &err), &err);
}

static int driver_udp_connect(lua_State *L)
{
    struct endpoint peer;
    struct error err;
    if (!check_ready_endpoint(L, 2, &peer))
        return retry_with_address(L, 2, driver_udp_connect);
    return socket_udp_aim(check_socket_id(L, 1), &peer, &err) ? luaL_error(L, "%s", err.text) : 0;
}

static int driver_unpack(lua_State *L)
{
    const struct skynet_socket_message *event = lua_touserdata(L, 1);
    size_t size = check_byte_count(L, 2);
    luaL_argcheck(L, event && size >= sizeof *event, 1, "not a socket message");
    lua_pushinteger(L, event->type);
    lua_pushinteger(L, event->id);
    lua_pushinteger(L, event->ud);
    if (event->buffer)
        lua_pushlightuserdata(L, event->buffer);
    else
        lua_pushlstring(L, (const char *)(event + 1), size - sizeof *event);
    if (event->type != SKYNET_SOCKET_TYPE_UDP || !event->buffer)
        return 4;
    const char *sender = event->buffer + event->ud;
    lua_pushlstring(L, sender, packed_address_size(sender));
    return 5;
}

static int driver_drop(lua_State *L)
{
    if (lua_islightuserdata(L, 1))
        free(lua_touserdata(L, 1));
    return 0;
}

static int driver_str2p(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_pushlightuserdata(L, must_copy(bytes, size));
    lua_pushinteger(L, (lua_Integer)size);
    return 2;
}

/* ---- Buffers. Their second argument, a pool, is not needed here. */

static int buffer_clear(lua_State *L)
{
    if (!lua_isnil(L, 1))
        unread_clear(luaL_checkudata(L, 1, BUFFER_TYPE));
    return 0;
}

static int buffer_new(lua_State *L)
{
    *(struct unread *)lua_newuserdatauv(L, sizeof(struct unread), 0) = (struct unread){0};
    if (luaL_newmetatable(L, BUFFER_TYPE)) {
        lua_pushcfunction(L, buffer_clear);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    return 1;
}

static int buffer_push(lua_State *L)
{
    struct unread *unread = luaL_checkudata(L, 1, BUFFER_TYPE);
    luaL_checktype(L, 3, LUA_TLIGHTUSERDATA);
    void *block = lua_touserdata(L, 3);
    buffer_append(unread_tail(unread), block, check_byte_count(L, 4));
    free(block);
    lua_pushinteger(L, (lua_Integer)unread_size(unread));
    return 1;
}

static int buffer_pop(lua_State *L)
{
    struct unread *unread = luaL_checkudata(L, 1, BUFFER_TYPE);
    size_t size = check_byte_count(L, 3);
    if (size == 0 || size > unread_size(unread))
        lua_pushnil(L);
    else
        unread_push(L, unread, size, 0);
    lua_pushinteger(L, (lua_Integer)unread_size(unread));
    return 2;
}

static int buffer_readall(lua_State *L)
{
    struct unread *unread = luaL_checkudata(L, 1, BUFFER_TYPE);
    unread_push(L, unread, unread_size(unread), 0);
    return 1;
}

/* With no pool, it only says whether there is a line. */
static int buffer_readline(lua_State *L)
{
    struct unread *unread = luaL_checkudata(L, 1, BUFFER_TYPE);
    size_t size, at;
    const char *separator = luaL_checklstring(L, 3, &size);
    if (!unread_find(unread, separator, size, &at))
        return 0;
    if (lua_istable(L, 2))
        unread_push(L, unread, at, size);
    else
        lua_pushboolean(L, true);
    return 1;
}

int luaopen_skynet_socketdriver(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"listen", driver_listen},
        {"connect", driver_connect},
        {"bind", driver_bind},
        {"start", driver_start},
        {"pause", driver_pause},
        {"nodelay", driver_nodelay},
        {"forward", driver_forward},
        {"close", driver_close},
        {"shutdown", driver_shutdown},
        {"send", lua_socket_write},
        {"lsend", lua_socket_lwrite},
        {"unsent", lua_socket_unsent},
        {"sendlimit", lua_socket_sendlimit},
        {"udp", driver_udp},
        {"udp_listen", driver_udp_listen},
        {"udp_dial", driver_udp_dial},
        {"udp_connect", driver_udp_connect},
        {"udp_send", lua_socket_sendto},
        {"udp_address", lua_socket_udp_address},
        {"resolve", lua_socket_resolve},
        {"info", lua_socket_netstat},
        {"header", lua_socket_header},
        {"unpack", driver_unpack},
        {"drop", driver_drop},
        {"str2p", driver_str2p},
        {"buffer", buffer_new},
        {"push", buffer_push},
        {"pop", buffer_pop},
        {"readall", buffer_readall},
        {"readline", buffer_readline},
        {"clear", buffer_clear},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
