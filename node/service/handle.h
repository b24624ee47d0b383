/* Handles: the node's id in the top 8 bits and a counter in the low 24. Any thread.
 *
 * A look-up takes no lock and writes nothing shared. It pins the service instead, in a slot of
 * the thread's own, and whoever ends a service waits for its pins to go. So hold a pin briefly,
 * never while waiting or ending a service, and no more than four deep. */
#ifndef NODE_SERVICE_HANDLE_H
#define NODE_SERVICE_HANDLE_H
#include "node/base/base.h"

#include <stdatomic.h>

#define HANDLE_NODE_SHIFT 24
#define HANDLE_COUNTER_MASK 0xffffffU

struct service;

extern _Atomic uint32_t handle_node_id;

/* This node's harbor id; 0 for a lone node, or until handle_set_node(). */
static inline uint32_t handle_this_node(void)
{
    return atomic_load_explicit(&handle_node_id, memory_order_relaxed);
}

static inline uint32_t handle_node(uint32_t handle)
{
    return handle >> HANDLE_NODE_SHIFT;
}

/* An id of 0 means whichever node looks at it. */
static inline bool handle_is_local(uint32_t handle)
{
    return handle_node(handle) == handle_this_node() || handle_node(handle) == 0;
}

/* Gives the node its id, and moves the handles of the services so far to it. node_run() does this
 * when `harbor` is a number; for "auto" the harbor does, before the start service exists. */
void handle_set_node(uint32_t id);

/* The counter value that the next service gets, unless it is in use. */
uint32_t handle_counter(void);
void handle_set_counter(uint32_t counter);

/* NULL when there is no such service here. Otherwise handle_unpin() must follow. */
struct service *handle_pin(uint32_t handle);
void handle_unpin(void);

/* Whether it is a handle of this node that no service has. */
bool handle_is_gone(uint32_t handle);

/* The live handle after `handle` in counter order: 0 gives the first, and the last gives 0. */
uint32_t handle_next(uint32_t handle);
size_t handle_count(void);

/* For service.c. */
void handle_init(void);
/* Sets the service's handle and makes it reachable. Returns 0 when all are in use. */
uint32_t handle_publish(struct service *service);
/* Makes the service unreachable and waits out its pins. Of several callers, one gets it. */
struct service *handle_withdraw(uint32_t handle);

#endif
