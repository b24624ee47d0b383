#include "cluster/peer.h"

#include "cluster/caller.h"
#include "cluster/listing.h"
#include "cluster/node.h"
#include "cluster/registry.h"
#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/node.h"

#include <inttypes.h>
#include <stdio.h>

/* How long a dial that gets no answer keeps a name's other addresses unused. */
#define PROBE_NS (500 * NS_PER_MS)
/* For this much of that, it holds up whatever else its senders say. */
#define BLIND_NS (100 * NS_PER_MS)
#define PROBE_CHECK_MS 25
#define DEAD_ADDRESSES_MAX 65536
#define NAME_SEPARATOR ", "

static struct link_group *group;
static struct list sessions = LIST_INITIALIZER(sessions);
/* Addresses that were down when last heard of, and so are not waited for a second time. */
static struct map dead_addresses;
static struct buffer own_names;
static uint64_t guest_limit; /* of peers that have dialled in */

struct link_group *peer_group(void)
{
    return group;
}

struct list *peer_sessions(void)
{
    return &sessions;
}

struct peer *peer_new(struct cluster_node *node, const char *address)
{
    struct peer *peer = must_zalloc(sizeof *peer);
    peer->node = node;
    peer->address = address ? must_strdup(address) : NULL;
    peer->untried = peer->may_be_anyone = true;
    list_init(&peer->session);
    list_init(&peer->retirement);
    return peer;
}

static struct link *link_of(struct peer *peer)
{
    if (peer->link)
        return peer->link;
    struct cluster_node *node = peer->node;
    char *label = peer->address ? must_format("node %s at %s", node->name, peer->address)
                                : must_format("node %s", node->name);
    pthread_mutex_lock(&node->lock);
    peer->link = link_open(group, label, peer);
    pthread_mutex_unlock(&node->lock);
    free(label);
    return peer->link;
}

void peer_fail(struct peer *peer, const char *cause)
{
    link_fail(link_of(peer), cause);
}

void peer_close(struct peer *peer, const char *cause)
{
    list_remove(&peer->retirement);
    if (peer->link)
        link_close(peer->link, cause);
    free(peer->address);
    buffer_free(&peer->names);
    free(peer);
}

/* ---- Dials, and what a name's peers add up to */

void peer_review(struct cluster_node *node, const char *cause)
{
    bool up = false;
    enum lane_state state = LANE_SETTLED;
    for (size_t i = 0; i < node->peer_count; i++) {
        const struct peer *peer = node->peers[i];
        up |= peer_is_up(peer);
        if (peer->address && peer_state(peer) == LINK_WAITING)
            state = MAX_OF(state, peer->probing_until_ns ? LANE_PROBING : LANE_DIALLING);
    }
    cluster_node_release(node);
    lane_set_state(&node->lane, state);
    cluster_node_set_up(node, up, cause);
}

static void end_probe(struct peer *peer)
{
    peer->probing_until_ns = 0;
    peer->untried = peer->may_be_anyone = false;
}

static void fail_probe(struct peer *peer, const char *cause)
{
    bool was_first = peer->untried;
    end_probe(peer);
    if (was_first && map_get_text(&dead_addresses, peer->address, strlen(peer->address)))
        link_fail(peer->link, cause);
    peer_review(peer->node, cause);
}

/* Also notices a retry that has run out, for which the link has no event. */
static void check_probes(uv_timer_t *timer)
{
    struct cluster_node *node = CONTAINER_OF(timer, struct cluster_node, probe_timer);
    uint64_t now_ns = clock_now_ns();
    bool any = false;
    for (size_t i = 0; i < node->peer_count; i++) {
        struct peer *peer = node->peers[i];
        if (peer->probing_until_ns == 0)
            continue;
        if (now_ns >= peer->probing_until_ns || peer_state(peer) != LINK_WAITING) {
            fail_probe(peer, "it does not answer");
            continue;
        }
        any = true;
        if (peer->may_be_anyone && now_ns >= peer->probing_until_ns - PROBE_NS + BLIND_NS) {
            peer->may_be_anyone = false;
            lanes_reconsider();
        }
    }
    if (!any)
        uv_timer_stop(timer);
}

/* Before a link begins to wait for a dial, so that no sender finds it waiting and settled. */
static void begin_probe(struct peer *peer)
{
    peer->probing_until_ns = clock_now_ns() + PROBE_NS;
    peer->may_be_anyone = true;
    peer->was_refused = false;
    lane_set_state(&peer->node->lane, LANE_PROBING);
    uv_timer_t *timer = &peer->node->probe_timer;
    if (!uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, check_probes, PROBE_CHECK_MS, PROBE_CHECK_MS);
}

void peer_dial(struct peer *peer)
{
    begin_probe(peer);
    link_dial(link_of(peer), peer->address);
}

void peer_retry(struct peer *peer)
{
    if (!peer->address || peer_state(peer) == LINK_UP)
        return;
    /* What has waited out one retry does not wait for the next. */
    cluster_node_release(peer->node);
    begin_probe(peer);
    pthread_mutex_lock(&peer->node->lock);
    link_retry(peer->link);
    pthread_mutex_unlock(&peer->node->lock);
}

static void retry_node(const struct cluster_node *node)
{
    for (size_t i = 0; node->started && i < node->peer_count; i++)
        peer_retry(node->peers[i]);
}

/* ---- What listeners call themselves: in their hellos, and later in control messages */

static void add_names(struct buffer *names, const char *more, size_t size)
{
    buffer_printf(names, "%s%.*s", names->size > 0 ? NAME_SEPARATOR : "",
                  (int)MIN_OF(size, LINK_HELLO_DATA_MAX), more);
}

static void each_name(const char *names, size_t size, void (*visit)(const char *, void *),
                      void *context)
{
    char *copy = size > 0 ? must_copy(names, size) : NULL;
    for (char *name = copy, *end; name; name = end ? end + strlen(NAME_SEPARATOR) : NULL) {
        if ((end = strstr(name, NAME_SEPARATOR)))
            *end = '\0';
        visit(name, context);
    }
    free(copy);
}

void peer_each_name(const struct peer *peer, void (*visit)(const char *name, void *context),
                    void *context)
{
    each_name(peer->names.bytes, peer->names.size, visit, context);
}

/* A node has begun to listen, and its first request may well be answered with a call to it. Unless
 * its name for itself is one of ours, it could be any that is down. */
static void expect_listener(const char *name, void *unused)
{
    const struct cluster_node *named = cluster_node_find(name);
    if (named && named->listed) {
        retry_node(named);
        return;
    }
    for (const struct cluster_node *node = cluster_node_newest(); node; node = node->older)
        retry_node(node);
}

void peer_announce_listener(const char *name, uint32_t room)
{
    guest_limit += room;
    add_names(&own_names, name, strlen(name));
    link_group_introduce(group, 0, own_names.bytes, MIN_OF(own_names.size, LINK_HELLO_DATA_MAX));
    LIST_EACH (link, &sessions)
        link_control(CONTAINER_OF(link, struct peer, session)->link, name, strlen(name));
}

static void on_control(void *context, struct link *link, const void *bytes, size_t size)
{
    struct peer *peer = link_user(link);
    if (peer->names.size < LINK_HELLO_DATA_MAX)
        add_names(&peer->names, bytes, size);
    each_name(bytes, size, expect_listener, NULL);
    lanes_reconsider();
}

/* ---- The link's other events */

/* One that has lost its connection may have died, and be the very one that is back. */
static bool has_room_for_guest(void)
{
    uint64_t guests = 0;
    if (guest_limit >= UINT32_MAX)
        return true;
    LIST_EACH (link, &sessions) {
        const struct peer *peer = CONTAINER_OF(link, struct peer, session);
        struct link_stats stats;
        link_read_stats(peer->link, &stats);
        guests += !peer->node && stats.connected;
    }
    return guests < guest_limit;
}

static struct link *on_accept(void *context, const struct link_hello *hello, struct error *err)
{
    static bool was_full;
    bool is_full = !has_room_for_guest();
    if (is_full && !was_full)
        log_warning(NULL, "refusing cluster peers: maxclient is %" PRIu64, guest_limit);
    was_full = is_full;
    if (is_full) {
        fail(err, "it has as many peers as its maxclient of %" PRIu64, guest_limit);
        return NULL;
    }
    char label[CLUSTER_NAME_MAX + 8] = "a cluster peer";
    if (hello->size > 0)
        snprintf(label, sizeof label, "node %s", hello->data);
    each_name(hello->data, hello->size, expect_listener, NULL);
    struct peer *peer = peer_new(NULL, NULL);
    return peer->link = link_open(group, label, peer);
}

static int on_approve(void *context, struct link *link, const struct link_hello *hello,
                      struct error *err)
{
    struct peer *peer = link_user(link);
    if (hello->incarnation != node_incarnation() || !peer_is_named(peer))
        return 0;
    pthread_mutex_lock(&peer->node->lock);
    peer->local = true;
    pthread_mutex_unlock(&peer->node->lock);
    end_probe(peer);
    link_dial(link, NULL);
    link_fail(link, "it is this node");
    peer_review(peer->node, NULL);
    return fail(err, "it is this node");
}

static void on_up(void *context, struct link *link, const struct link_hello *hello)
{
    struct peer *peer = link_user(link);
    list_append(&sessions, &peer->session);
    peer->names.size = 0;
    add_names(&peer->names, hello->data, hello->size);
    if (link_hello_is_outdated(link))
        link_control(link, own_names.bytes, own_names.size);
    end_probe(peer);
    if (peer->node) {
        map_remove_text(&dead_addresses, peer->address, strlen(peer->address));
        peer_review(peer->node, NULL);
    }
}

/* Where nodes get a new address in each life, the old ones would pile up. */
static void remember_as_dead(const char *address)
{
    if (dead_addresses.count >= DEAD_ADDRESSES_MAX)
        map_free(&dead_addresses);
    map_put_text(&dead_addresses, address, strlen(address), &dead_addresses);
}

static void on_down(void *context, struct link *link, const char *cause)
{
    struct peer *peer = link_user(link);
    if (!peer) /* a lobby, as the node stops */
        return;
    list_remove(&peer->session);
    end_probe(peer);
    if (peer->caller)
        caller_free(peer->caller);
    peer->caller = NULL;
    if (peer->address && !peer->local)
        remember_as_dead(peer->address);

    if (!peer_is_named(peer))
        peer_close(peer, cause);
    else if (peer->node->started)
        peer_review(peer->node, cause);
}

static void on_refused(void *context, struct link *link, enum link_refusal why, const char *cause)
{
    struct peer *peer = link_user(link);
    bool is_news = why != LINK_NO_ANSWER && !peer->was_refused;
    peer->was_refused |= is_news;
    if (peer->probing_until_ns != 0)
        fail_probe(peer, cause);
    else if (is_news)
        lanes_reconsider();
}

static uint32_t on_resolve(void *context, struct link *link, const char *name, size_t size)
{
    return registry_resolve(name, size);
}

static enum send_result on_receive(void *context, struct link *link, uint32_t destination,
                                   struct message *message)
{
    struct peer *peer = link_user(link);
    if (UNLIKELY(!peer->caller) && !(peer->caller = caller_new(peer))) {
        if (message_is_reply(message))
            return route_send(NULL, destination, message);
        message_free(message);
        return SEND_FULL;
    }
    return caller_receive(peer->caller, destination, message);
}

void peer_init(struct link_hub *hub)
{
    static const struct link_events events = {
        .accept = on_accept,
        .approve = on_approve,
        .up = on_up,
        .down = on_down,
        .refused = on_refused,
        .control = on_control,
        .resolve = on_resolve,
        .receive = on_receive,
    };
    group = link_group_new(hub, "cluster", &events, NULL);
}
