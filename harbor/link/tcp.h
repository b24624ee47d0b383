/* The sockets of a struct link_host, on the node's loop. host.h has their contracts. */
#ifndef HARBOR_LINK_TCP_H
#define HARBOR_LINK_TCP_H
#include "harbor/link/host.h"

int link_tcp_listen(struct link_host *host, struct link_group *group, const char *address,
                    struct error *err);
struct link_socket *link_tcp_dial(struct link_host *host, struct link_connection *connection,
                                  const char *address);
bool link_tcp_write(struct link_socket *socket, const void *bytes, size_t size);
void link_tcp_close(struct link_socket *socket);

#endif
