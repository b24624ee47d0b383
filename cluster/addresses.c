#include "cluster/addresses.h"

#include "cluster/node.h"
#include "cluster/peer.h"
#include "node/config/spelling.h"
#include "node/log/log.h"

#define MOVED "its name was moved to another address"
#define MARKED_DOWN "it is marked down in the cluster's list"
#define UNLISTED "it is not in the cluster's list, and __nowaiting is set"

static bool refuse_unlisted;

static void log_wait(const struct cluster_node *node)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct cluster_node *other = cluster_node_newest(); other; other = other->older) {
        size_t distance = other->listed ? spelling_distance(node->name, other->name) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = other->name;
        }
    }
    log_warning(NULL, "waiting for cluster.reload to list node %s%s%s", node->name,
                nearest ? "; the nearest listed name is " : "", nearest ? nearest : "");
}

void addresses_start(struct cluster_node *node)
{
    uv_timer_init(loop_uv(), &node->probe_timer);
    node->started = true;
    for (size_t i = 0; i < node->peer_count; i++) {
        if (node->peers[i]->address)
            peer_dial(node->peers[i]);
    }
    if (!node->listed && refuse_unlisted)
        peer_fail(node->peers[0], UNLISTED);
    else if (!node->listed)
        log_wait(node);
    peer_review(node, NULL);
}

/* The peer that the name has, or had, at this address; or else a new one. */
static struct peer *peer_at(struct cluster_node *node, const char *address)
{
    for (size_t i = 0; i < node->peer_count; i++) {
        if (!peer_is_at(node->peers[i], address))
            continue;
        /* Whoever lists it again may know that it is back. */
        if (node->started)
            peer_retry(node->peers[i]);
        return node->peers[i];
    }
    LIST_EACH (link, &node->retired) {
        struct peer *peer = CONTAINER_OF(link, struct peer, retirement);
        if (peer_is_at(peer, address)) {
            list_remove(link);
            return peer;
        }
    }
    struct peer *peer = peer_new(node, address);
    if (node->started)
        peer_dial(peer);
    return peer;
}

static bool contains(struct peer *const *peers, size_t count, const struct peer *peer)
{
    for (size_t i = 0; i < count; i++) {
        if (peers[i] == peer)
            return true;
    }
    return false;
}

/* Takes over the array. A peer that is left out keeps its session, which may carry calls that are
 * still to be answered, the other node's own calls, and those of other names. */
static void replace_peers(struct cluster_node *node, struct peer **peers, size_t count,
                          const char *cause)
{
    struct peer **old = node->peers;
    size_t old_count = node->peer_count, left_out = 0;
    pthread_mutex_lock(&node->lock);
    node->peers = peers;
    node->peer_count = count;
    pthread_mutex_unlock(&node->lock);

    for (size_t i = 0; i < old_count; i++) {
        if (contains(peers, count, old[i]))
            continue;
        left_out++;
        if (peer_is_up(old[i]))
            list_append(&node->retired, &old[i]->retirement);
        else
            peer_close(old[i], cause);
    }
    free((void *)old);
    if (left_out == old_count)
        cluster_node_set_up(node, false, cause);
    if (node->started)
        peer_review(node, cause);
}

/* Messages then wait, or fail with `cause` if there is one. */
static void remove_addresses(struct cluster_node *node, const char *cause)
{
    struct peer **peers = (struct peer **)must_alloc(sizeof *peers);
    peers[0] = peer_new(node, NULL);
    replace_peers(node, peers, 1, cause ? cause : MOVED);
    if (cause)
        peer_fail(peers[0], cause);
}

/* The calls in a session do not say which name they were made by. So while another name leads to
 * the same node, they are left to end as they will. */
static void abandon_calls(const struct peer *retired)
{
    LIST_EACH (link, peer_sessions()) {
        const struct peer *peer = CONTAINER_OF(link, struct peer, session);
        if (peer_is_named(peer) && link_peer(peer->link) == link_peer(retired->link))
            return;
    }
    link_abandon(retired->link, MARKED_DOWN);
}

void addresses_set(struct cluster_node *node, const struct listed_node *entry)
{
    bool was_marked_down = node->listed && !node->peers[0]->address;
    cluster_node_set_listed(node);
    if (entry->count > 0) {
        struct peer **peers = (struct peer **)must_alloc(entry->count * sizeof *peers);
        for (size_t i = 0; i < entry->count; i++)
            peers[i] = peer_at(node, entry->addresses[i]);
        replace_peers(node, peers, entry->count, MOVED);
    } else if (!was_marked_down) {
        remove_addresses(node, MARKED_DOWN);
        LIST_EACH (link, &node->retired)
            abandon_calls(CONTAINER_OF(link, struct peer, retirement));
    }
}

void addresses_set_nowaiting(bool nowaiting)
{
    if (refuse_unlisted == nowaiting)
        return;
    refuse_unlisted = nowaiting;
    for (struct cluster_node *node = cluster_node_newest(); node; node = node->older) {
        if (node->started && !node->listed)
            remove_addresses(node, nowaiting ? UNLISTED : NULL);
    }
}
