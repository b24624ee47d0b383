/* Network addresses, as users write them and as the kernel takes them. Any thread. */
#ifndef NODE_SOCKET_ENDPOINT_H
#define NODE_SOCKET_ENDPOINT_H
#include "node/base/base.h"

#include <netinet/in.h>
#include <sys/socket.h>

#define HOST_CAPACITY 256
#define ENDPOINT_TEXT_CAPACITY (HOST_CAPACITY + 8)
#define IP_TEXT_CAPACITY (INET6_ADDRSTRLEN + 8)

struct endpoint {
    char host[HOST_CAPACITY]; /* a name or a numeric address, without brackets */
    uint16_t port;
};

/* Reads "host:port" or "[v6]:port". */
int endpoint_parse(struct endpoint *endpoint, const char *text, struct error *err);
int endpoint_set(struct endpoint *endpoint, const char *host, int64_t port, struct error *err);
/* Writes what endpoint_parse() reads, and returns `text`. */
const char *endpoint_text(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_CAPACITY]);

/* An IPv4 or IPv6 address with its port. All zero is none. */
union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

socklen_t ip_size(const union ip_address *address);
uint16_t ip_port(const union ip_address *address);
void ip_set_port(union ip_address *address, uint16_t port);
/* These return `text`: the address alone, and with its port as endpoint_text() has it. */
const char *ip_host_text(const union ip_address *address, char text[IP_TEXT_CAPACITY]);
const char *ip_text(const union ip_address *address, char text[IP_TEXT_CAPACITY]);

#endif
