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

struct cluster_listener {
    const char *name; /* a node, whose first address that can be bound is meant; or NULL */
    struct endpoint endpoint;
    uint32_t max_peers; /* that dial in; the limits of all listeners add up */
};

/* Accepts peers, and leaves in `endpoint` where, with the port that the system picked for 0. */
int cluster_listen(struct cluster_listener *listener, struct error *err);

/* Dials every listed node from now on, whether or not it is used. */
void cluster_dial_all(void);

/* Appends what cluster.nodes() returns, as packed values. */
void cluster_report(struct buffer *packed);

#endif
