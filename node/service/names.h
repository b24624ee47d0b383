/* Local names, each with its leading dot. A name goes when its service does. Any thread. */
#ifndef NODE_SERVICE_NAMES_H
#define NODE_SERVICE_NAMES_H
#include "node/base/base.h"

#define NAME_MAX_BYTES 255

struct service;

/* Fails when the name is too long or another service's, or when a local `handle` is dead. */
int names_register(const char *name, size_t size, uint32_t handle, struct error *err);

/* 0 when nobody has it. Takes no lock while the names stay as they are. */
uint32_t names_find(const char *name, size_t size);

/* `visit` runs under the lock, so it must not call back. */
void names_each(void (*visit)(void *context, const char *name, uint32_t handle), void *context);

/* For lifecycle.c, once the service is unreachable. */
void names_drop(struct service *service);

#endif
