/* Name look-ups by the system's resolver.
 *
 * libuv runs two look-ups at a time, so two dead names would hold up every other. Here each name
 * that is being looked up has a thread, which all who ask for that name share. */
#ifndef NODE_SOCKET_LOOKUP_H
#define NODE_SOCKET_LOOKUP_H
#include "node/base/list.h"
#include "node/socket/endpoint.h"

/* Further names wait for one of these to end. */
#define LOOKUP_THREADS_MAX 256
#define LOOKUP_ADDRESSES_MAX 16

struct lookup_result {
    const char *failure; /* a constant; NULL means that there is an address */
    size_t count;
    union ip_address addresses[LOOKUP_ADDRESSES_MAX]; /* the best first, with port 0 */
};

/* Any thread. False means that `host` is a name. An empty host is 0.0.0.0. */
bool lookup_numeric(const char *host, struct lookup_result *result);

/* Any thread but the loop, for a name blocks it. */
void lookup_blocking(const char *host, struct lookup_result *result);

/* The first address of `family`, or else the first of all. */
union ip_address *lookup_prefer(struct lookup_result *result, int family);

struct lookup {
    /* On the loop, and never before lookup_start() has returned. */
    void (*done)(struct lookup *lookup, const struct lookup_result *result);
    struct list link; /* lookup.c's */
};

/* On the loop. The look-up is its owner's again once `done` has begun, or after cancel. */
void lookup_start(struct lookup *lookup, const char *host);
void lookup_cancel(struct lookup *lookup);

#endif
