/* The receiving end. A peer's handles mean nothing here, so its requests appear to come from one
 * local handle, which stands in for all its services and passes their replies back. A stand-in
 * lasts for one session, so no reply reaches a later life of the peer. On the loop. */
#ifndef CLUSTER_CALLER_H
#define CLUSTER_CALLER_H
#include "harbor/link/link.h"

struct caller;
struct peer;

/* `peer` is up, and outlasts the caller. NULL means that the node has no handle left. */
struct caller *caller_new(struct peer *peer);

/* As the link's `receive` event. */
enum send_result caller_receive(struct caller *caller, uint32_t destination,
                                struct message *message);

void caller_free(struct caller *caller);

#endif
