#include "cluster/node.h"

#include "cluster/addresses.h"
#include "cluster/peer.h"
#include "cluster/registry.h"
#include "cluster/watch.h"

#include <stdio.h>

/* A longer chain of proxies within one node is taken for a circle. */
#define LOCAL_HOPS_MAX 16

static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_name;
static _Atomic(struct cluster_node *) newest;
static atomic_size_t unlisted_count;

/* Under the node's lock. NULL means that the message has to wait. Each sender has a favourite among
 * several addresses and keeps to it while that lives, so that its messages meet one service. */
static const struct peer *choose_peer(const struct cluster_node *node, uint32_t source)
{
    size_t count = node->peer_count;
    size_t favourite = count <= 1 ? 0 : (source * UINT64_C(0x9e3779b97f4a7c15) >> 32) % count;
    bool may_come_up = false;
    for (size_t i = favourite; i < favourite + count; i++) {
        const struct peer *peer = node->peers[i < count ? i : i - count];
        enum link_state state = peer_state(peer);
        if (LIKELY(state == LINK_UP))
            return peer;
        may_come_up |= state == LINK_WAITING;
    }
    return may_come_up ? NULL : node->peers[favourite];
}

static uint32_t find_here(const struct address *to)
{
    return to->name ? registry_resolve(to->name, to->name_size) : to->handle;
}

struct hop {
    uint32_t handle;
    struct message *message;
};

/* For a name that stands for this node. The message takes the way of any local one, and so keeps
 * its place among those. A proxy may lead back here. It then leaves the next hop to the outer call,
 * since a thread can pin only a few services at a time. */
static enum send_result send_here(struct service *sender, const struct address *to,
                                  struct message *message)
{
    static _Thread_local struct hop *next_hop;
    struct hop hop = {find_here(to), message};
    if (next_hop) {
        *next_hop = hop;
        return SEND_OK;
    }
    for (int hops = 0; hop.handle && hops < LOCAL_HOPS_MAX; hops++) {
        struct hop next = {0};
        next_hop = &next;
        enum send_result result = route_send(sender, hop.handle, hop.message);
        next_hop = NULL;
        if (result == SEND_CROWDED && !sender)
            link_note_crowded(hop.handle);
        if (!next.message)
            return result;
        hop = next;
    }
    message_free(hop.message);
    return SEND_NO_SERVICE;
}

/* Under the node's lock. */
static struct link *enter_lobby(struct cluster_node *node, uint32_t source)
{
    if (!node->lobby) {
        char *label = must_format("node %s", node->name);
        node->lobby = link_open(peer_group(), label, NULL);
        free(label);
    }
    node->lobby_in_use = true;
    lane_note_waiting(&node->lane, source);
    return node->lobby;
}

static enum send_result transmit(struct lane *lane, struct service *sender,
                                 const struct address *to, struct message *message)
{
    struct cluster_node *node = CONTAINER_OF(lane, struct cluster_node, lane);
    pthread_mutex_lock(&node->lock);
    const struct peer *peer = node->lobby_in_use ? NULL : choose_peer(node, message->source);
    enum send_result result;
    if (LIKELY(peer && link_state(peer->link) == LINK_UP)) {
        /* The sender may go on to write a batch, which no other sender should wait for. */
        struct link *link = peer->link;
        link_retain(link);
        pthread_mutex_unlock(&node->lock);
        result = link_send(link, sender, to, message);
        link_release(link);
    } else if (peer && peer->local) {
        pthread_mutex_unlock(&node->lock);
        result = send_here(sender, to, message);
    } else {
        struct link *link = peer ? peer->link : enter_lobby(node, message->source);
        result = link_send(link, sender, to, message);
        pthread_mutex_unlock(&node->lock);
    }
    return result;
}

/* Under the node's lock. Favourites are settled once each address has had its first dial. */
static bool must_keep_waiting(const struct cluster_node *node)
{
    for (size_t i = 0; i < node->peer_count; i++) {
        if (node->peers[i]->untried && peer_state(node->peers[i]) == LINK_WAITING)
            return true;
    }
    return !choose_peer(node, 0);
}

static struct cluster_node *releasing; /* the loop's */

static void leave_lobby(const struct address *to, struct message *message)
{
    struct message header = *message;
    lane_report_late(&header, transmit(&releasing->lane, NULL, to, message));
}

void cluster_node_release(struct cluster_node *node)
{
    pthread_mutex_lock(&node->lock);
    if (node->lobby_in_use && !must_keep_waiting(node)) {
        node->lobby_in_use = false;
        releasing = node;
        link_take_waiting(node->lobby, leave_lobby);
        lane_forget_waiting(&node->lane);
    }
    pthread_mutex_unlock(&node->lock);
}

static enum send_result send_to_node(struct outlet *outlet, struct service *sender,
                                     const struct address *to, struct message *message)
{
    struct cluster_node *node = CONTAINER_OF(outlet, struct cluster_node, outlet);
    cluster_node_use(node);
    return lane_send(&node->lane, sender, to, message);
}

static bool forget_call(struct outlet *outlet, const struct address *to, uint32_t caller,
                        int32_t session)
{
    const struct cluster_node *node = CONTAINER_OF(outlet, struct cluster_node, outlet);
    return link_forget(peer_group(), node->lobby, caller, session);
}

static void describe_target(struct outlet *outlet, const struct address *to, char *text,
                            size_t capacity)
{
    const struct cluster_node *node = CONTAINER_OF(outlet, struct cluster_node, outlet);
    if (!to->name)
        snprintf(text, capacity, ":%08x on node %s", to->handle, node->name);
    else if (strcmp(to->name, REGISTRY_ADDRESS) == 0)
        snprintf(text, capacity, "the names of node %s", node->name);
    else
        snprintf(text, capacity, "%s on node %s", to->name, node->name);
}

static void start(struct loop_job *job)
{
    addresses_start(CONTAINER_OF(job, struct cluster_node, first_use));
}

/* Under the lock of the names. */
static struct cluster_node *add_node(const char *name, size_t size)
{
    struct cluster_node *node = must_zalloc(sizeof *node);
    node->outlet = (struct outlet){
        .send = send_to_node,
        .forget = forget_call,
        .describe = describe_target,
    };
    lane_init(&node->lane, transmit, node, NULL);
    node->name = must_copy(name, size);
    node->first_use.run = start;
    node->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    list_init(&node->retired);
    node->peers = (struct peer **)must_alloc(sizeof *node->peers);
    node->peers[node->peer_count++] = peer_new(node, NULL);

    unlisted_count++;
    map_put_text(&by_name, name, size, node);
    node->older = atomic_load(&newest);
    atomic_store(&newest, node);
    return node;
}

struct cluster_node *cluster_node_get(const char *name, size_t size, bool for_listing,
                                      struct error *err)
{
    if (listing_check_name(name, size, err) < 0)
        return NULL;
    pthread_mutex_lock(&names_lock);
    struct cluster_node *node = map_get_text(&by_name, name, size);
    if (!node && (for_listing || unlisted_count < CLUSTER_UNLISTED_MAX))
        node = add_node(name, size);
    pthread_mutex_unlock(&names_lock);
    if (!node)
        fail(err, "node %s is not listed, and neither are %d other names that have been used", name,
             CLUSTER_UNLISTED_MAX);
    return node;
}

struct cluster_node *cluster_node_find(const char *name)
{
    pthread_mutex_lock(&names_lock);
    struct cluster_node *node = map_get_text(&by_name, name, strlen(name));
    pthread_mutex_unlock(&names_lock);
    return node;
}

struct cluster_node *cluster_node_newest(void)
{
    return atomic_load(&newest);
}

void cluster_node_use(struct cluster_node *node)
{
    if (UNLIKELY(!atomic_load_explicit(&node->in_use, memory_order_relaxed)) &&
        !atomic_exchange(&node->in_use, true))
        loop_post(&node->first_use);
}

void cluster_node_set_listed(struct cluster_node *node)
{
    if (!node->listed)
        unlisted_count--;
    node->listed = true;
}

void cluster_node_set_up(struct cluster_node *node, bool up, const char *cause)
{
    if (node->up != up)
        watch_notify(node->name, up, cause);
    node->up = up;
}
