/* A node's name, and the outlet that sends to it. A name lasts for good, whatever it is made to
 * stand for. Any thread; addresses.c decides, on the loop, which peers a name has. */
#ifndef CLUSTER_NODE_H
#define CLUSTER_NODE_H
#include "cluster/lane.h"
#include "node/sched/loop.h"

#include <pthread.h>

/* Names that were used and are in no listing. */
#define CLUSTER_UNLISTED_MAX 10000

struct link;
struct peer;

struct cluster_node {
    struct outlet outlet;
    struct lane lane;
    const char *name;
    struct cluster_node *older; /* constant */
    atomic_bool in_use;         /* so its addresses are dialled */
    struct loop_job first_use;

    /* All messages that wait for the name wait in this link, which is never dialled, and a peer's
     * link gets a message only once it is up or down. So none can pass another that waits. It is
     * made under the lock when it is first needed, and then kept. */
    _Atomic(struct link *) lobby;

    /* Held while a link is chosen, and until a message is in one that is not up. It is recursive,
     * since a message that leaves the lobby for this node itself may be for a proxy. */
    pthread_mutex_t lock;
    bool lobby_in_use;
    /* One for each address, or one with none. The loop writes these, and reads them unlocked. */
    struct peer **peers;
    size_t peer_count;

    /* The loop's. */
    bool listed, started, up;
    bool opened;         /* this node listens under the name */
    struct list retired; /* of peers that it was moved from, while their sessions last */
    uv_timer_t probe_timer;
};

/* Finds a name, or makes it as an unlisted one. `name` is terminated. Fails for a bad name, and
 * at the limit unless the name is about to be listed. */
struct cluster_node *cluster_node_get(const char *name, size_t size, bool for_listing,
                                      struct error *err);
/* NULL for a name that has been neither used nor listed. */
struct cluster_node *cluster_node_find(const char *name);

/* The start of the chain through `older`. */
struct cluster_node *cluster_node_newest(void);

/* Has its addresses dialled from now on. */
void cluster_node_use(struct cluster_node *node);

/* On the loop. Sends on what waits in the lobby, if the peers allow it. */
void cluster_node_release(struct cluster_node *node);

/* On the loop. Watchers hear when `up` changes. */
void cluster_node_set_listed(struct cluster_node *node);
void cluster_node_set_up(struct cluster_node *node, bool up, const char *cause);

#endif
