/* Listening, accepting and dialling, for services' sockets and for links alike. Descriptors are
 * non-blocking and close on exec, and belong to whoever is given them. */
#ifndef NODE_SOCKET_TCP_H
#define NODE_SOCKET_TCP_H
#include "node/socket/endpoint.h"

/* Any thread, but not the loop when the host is a name. Returns a descriptor bound to the first
 * address of `endpoint`, IPv4 if it has one, or -1. `type` is SOCK_STREAM or SOCK_DGRAM. */
int bind_endpoint(const struct endpoint *endpoint, int type, struct error *err);

/* As bind_endpoint(), and listens. A `backlog` of 0 is the most that the system allows. */
int tcp_listen(const struct endpoint *endpoint, int backlog, struct error *err);

/* ---- The rest is on the loop, callbacks included. No callback runs inside these calls. */

struct acceptor;
typedef void acceptor_callback(void *context, int fd, const union ip_address *peer);

/* Accepts connections on `fd`, which stays the caller's to close, after acceptor_stop(). At the
 * descriptor limit it warns once, leaves clients in the backlog, and tries again by itself. */
struct acceptor *acceptor_start(int fd, acceptor_callback *accepted, void *context);
/* Frees it. May be called from `accepted`. */
void acceptor_stop(struct acceptor *acceptor);

struct dial;
/* `fd` is connected, or is -1: then `err` reads "cannot connect to HOST:PORT: REASON", and `code`
 * is an errno, or 0 when the name could not be looked up. It is ECONNREFUSED only if every address
 * that this host can use has refused. */
typedef void dial_callback(void *context, int fd, int code, const struct error *err);

/* Looks the host up and tries its addresses in turn, with no time limit but the kernel's. The dial
 * is gone once `done` has begun, or after dial_cancel(). */
struct dial *dial_start(const struct endpoint *endpoint, dial_callback *done, void *context);
void dial_cancel(struct dial *dial);

#endif
