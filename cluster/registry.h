/* The names that peers reach as "@name". A service has one at most, which goes when it ends. Any
 * thread. */
#ifndef CLUSTER_REGISTRY_H
#define CLUSTER_REGISTRY_H
#include "node/base/base.h"

/* The address that answers a packed name with the handle registered under it. */
#define REGISTRY_ADDRESS "@"

/* Once, before any peer is reached. */
int registry_start(struct error *err);

/* Fails when the name is a local service's, empty or too long, or when the service has ended. */
int registry_add(const char *name, size_t size, uint32_t handle, struct error *err);
void registry_remove(const char *name, size_t size);

/* The handle under a name, or 0. */
uint32_t registry_find(const char *name, size_t size);

/* The handle for "@name" or any other address in text, or 0. It need not be terminated. */
uint32_t registry_resolve(const char *text, size_t size);

#endif
