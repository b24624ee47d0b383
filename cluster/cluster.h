/* Nodes that know each other by name and share no state, joined by harbor's link.
 *
 * A request goes from its sender's thread through a named node's outlet (node.h) into a link, and
 * from the peer's loop into its target's mailbox (caller.h). No service lies between them.
 *
 * These functions are for any thread off the loop. All but cluster_start() need it to have run. */
#ifndef CLUSTER_CLUSTER_H
#define CLUSTER_CLUSTER_H
#include "cluster/listing.h"
#include "node/base/buffer.h"
#include "node/socket/endpoint.h"

/* Loads the secret and the `cluster` file, the first time that it succeeds. */
int cluster_start(struct error *err);

/* In force when it returns. Nodes that are not listed stay as they are. */
void cluster_reload(const struct listing *listing);

/* Accepts peers at `endpoint`, and sets its port if that was 0. */
int cluster_listen(struct endpoint *endpoint, struct error *err);

/* Accepts peers at the first address of a node that can be bound, and sets `bound` to it. */
int cluster_listen_as(const char *name, struct endpoint *bound, struct error *err);

/* Dials every listed node from now on, whether or not it is used. */
void cluster_dial_all(void);

/* Appends what cluster.nodes() returns, as packed values. */
void cluster_report(struct buffer *packed);

#endif
