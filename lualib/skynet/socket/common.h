/* What skynet.socket and skynet.socketdriver have in common. In the service's turn. */
#ifndef LUALIB_SKYNET_SOCKET_COMMON_H
#define LUALIB_SKYNET_SOCKET_COMMON_H
#include "node/lua/host.h"
#include "node/socket/lookup.h"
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
/* Pushes a list of the addresses as text, or raises the failure. */
int push_addresses(lua_State *L, const char *host, const struct lookup_result *found);

int lua_socket_write(lua_State *L);
int lua_socket_lwrite(lua_State *L);
int lua_socket_sendto(lua_State *L);
int lua_socket_unsent(lua_State *L);
int lua_socket_sendlimit(lua_State *L);
int lua_socket_udp_address(lua_State *L);
int lua_socket_header(lua_State *L);
int lua_socket_netstat(lua_State *L);

#endif
