#include "cluster/identity.h"

#include "cluster/node.h"
#include "cluster/peer.h"

/* What is known of a peer that is up, set against one address. */
struct evidence {
    const char *address;
    bool listens, is_known, is_there;
};

static void weigh_name(const char *name, void *context)
{
    struct evidence *evidence = context;
    const struct cluster_node *node = cluster_node_find(name);
    evidence->listens = true;
    if (!node || !node->listed)
        return;
    evidence->is_known |= !node->opened;
    for (size_t i = 0; i < node->peer_count; i++)
        evidence->is_there |= peer_is_at(node->peers[i], evidence->address);
}

static bool may_answer(const struct peer *live, const struct peer *dialled)
{
    struct evidence evidence = {dialled->address};
    LIST_EACH (link, peer_sessions()) {
        const struct peer *peer = CONTAINER_OF(link, struct peer, session);
        if (link_peer(peer->link) != link_peer(live->link))
            continue;
        evidence.is_known |= peer->address != NULL;
        evidence.is_there |= peer_is_at(peer, dialled->address);
        peer_each_name(peer, weigh_name, &evidence);
    }
    return evidence.is_there || (evidence.listens && !evidence.is_known && !dialled->was_refused);
}

static bool is_dialled(const struct peer *peer)
{
    return peer->address && peer_state(peer) == LINK_WAITING;
}

static bool may_meet(const struct peer *one, const struct peer *other)
{
    if (!is_dialled(one) && is_dialled(other))
        return may_meet(other, one);
    if (!is_dialled(other) && peer_state(other) != LINK_UP)
        return false;
    if (!is_dialled(one))
        return peer_state(one) == LINK_UP && link_peer(one->link) == link_peer(other->link);
    if (one->may_be_anyone || other->may_be_anyone || peer_is_at(other, one->address))
        return true;
    return peer_is_up(other) && may_answer(other, one);
}

static struct peer *const *peers_of(const struct lane *lane, size_t *count)
{
    *count = lane->node ? lane->node->peer_count : 1;
    return lane->node ? lane->node->peers : &lane->caller;
}

bool lanes_may_meet(const struct lane *one, const struct lane *other)
{
    size_t count, other_count;
    struct peer *const *peers = peers_of(one, &count);
    struct peer *const *other_peers = peers_of(other, &other_count);
    for (size_t i = 0; i < count * other_count; i++) {
        if (may_meet(peers[i / other_count], other_peers[i % other_count]))
            return true;
    }
    return false;
}
