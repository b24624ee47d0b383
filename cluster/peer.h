/* Cluster's end of each link: one for each address of a name, and one for each node that has
 * dialled in. On the loop, unless a function says otherwise. */
#ifndef CLUSTER_PEER_H
#define CLUSTER_PEER_H
#include "harbor/link/link.h"
#include "node/base/buffer.h"
#include "node/base/list.h"

struct cluster_node;

struct peer {
    /* NULL until it is needed, since a long list has many names that are never used. It is set
     * under the name's lock. */
    struct link *link;
    /* Constant. */
    struct cluster_node *node; /* NULL for one that dialled in */
    char *address;             /* NULL for that too, and for a name that has none */

    bool local;   /* the address is this node's own; changed under the name's lock */
    bool untried; /* its first dial has not ended */
    /* Until then, a dial is under way that may be about to succeed; or 0. */
    uint64_t probing_until_ns;
    bool may_be_anyone;  /* that dial has only just begun */
    bool was_refused;    /* a dial has failed since then, and not for want of an answer */
    struct buffer names; /* that it has opened, as it has told this link */
    struct caller *caller;
    struct list session;    /* linked while it is up */
    struct list retirement; /* linked once its name has moved on */
};

/* On the loop, or under the name's lock. */
static inline enum link_state peer_state(const struct peer *peer)
{
    if (peer->local)
        return LINK_UP;
    return peer->link ? link_state(peer->link) : LINK_WAITING;
}

static inline bool peer_is_up(const struct peer *peer)
{
    return !list_is_empty(&peer->session);
}

static inline bool peer_is_at(const struct peer *peer, const char *address)
{
    return peer->address && strcmp(peer->address, address) == 0;
}

static inline bool peer_is_named(const struct peer *peer)
{
    return peer->node && list_is_empty(&peer->retirement);
}

/* Once, before the rest. */
void peer_init(struct link_hub *hub);

/* Any thread. */
struct link_group *peer_group(void);
struct peer *peer_new(struct cluster_node *node, const char *address);

/* Makes a peer that is not up count as down. */
void peer_fail(struct peer *peer, const char *cause);

/* For a peer that is not up, and that no sender can choose. */
void peer_close(struct peer *peer, const char *cause);

/* For the peers of a started name. A retry makes messages wait for one dial, if it is down. */
void peer_dial(struct peer *peer);
void peer_retry(struct peer *peer);

/* After any change to a started name's peers. `cause` is why it is down, if it now is. */
void peer_review(struct cluster_node *node, const char *cause);

/* Tells peers, now and later, that this node listens under `name`. Up to `room` more of them may
 * then dial in. */
void peer_announce_listener(const char *name, uint32_t room);

/* Shows `visit` each of its `names`. */
void peer_each_name(const struct peer *peer, void (*visit)(const char *name, void *context),
                    void *context);

/* The peers that are up, linked by `session`. */
struct list *peer_sessions(void);

#endif
