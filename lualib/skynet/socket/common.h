/* What skynet.socket and skynet.socketdriver have in common. In the service's turn. */
#ifndef LUALIB_SKYNET_SOCKET_COMMON_H
#define LUALIB_SKYNET_SOCKET_COMMON_H
#include "node/lua/host.h"
#include "node/socket/socket.h"

static inline uint32_t own_handle(lua_State *L)
{
    return service_handle(host_service(host_of(L)));
}

/* These raise for a bad argument. An endpoint is a host and a port, or "host:port" and nil. */
int check_socket_id(lua_State *L, int index);
size_t check_byte_count(lua_State *L, int index);
void check_endpoint(lua_State *L, int index, struct endpoint *endpoint);
int check_backlog(lua_State *L, int index);

/* Pushes the id, or raises `err` when that is -1. */
int push_socket_id(lua_State *L, int id, const struct error *err);

int lua_socket_write(lua_State *L);
int lua_socket_lwrite(lua_State *L);
int lua_socket_sendto(lua_State *L);
int lua_socket_unsent(lua_State *L);
int lua_socket_received(lua_State *L);
int lua_socket_sendlimit(lua_State *L);
int lua_socket_udp_address(lua_State *L);
int lua_socket_header(lua_State *L);
int lua_socket_netstat(lua_State *L);

/* ---- resolve.c */

int lua_socket_resolve(lua_State *L);
/* Reads the endpoint at `index`. False means that its host is a name that can be waited for, and
 * that the caller does `return retry_with_address(...)`. */
bool check_ready_endpoint(lua_State *L, int index, struct endpoint *endpoint);
/* Looks the name up, puts an address in its place, and calls `again`. */
int retry_with_address(lua_State *L, int index, lua_CFunction again);

#endif
