/* Local handles that stand for a service on a named node. */
#ifndef CLUSTER_PROXY_H
#define CLUSTER_PROXY_H
#include "node/service/route.h"

/* A service's turn. `target` has a named node's outlet. The same target gives the same handle,
 * or 0 with `err` set.
 *
 * A proxy for a name lasts for good. Handles come and go, so once there are many proxies for
 * handles, each new one has two older ones watched, and ends those whose service has ended. */
uint32_t proxy_get(const struct address *target, struct error *err);

#endif
