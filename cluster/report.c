/* What cluster.nodes() shows. */
#include "cluster/cluster.h"

#include "cluster/node.h"
#include "cluster/peer.h"
#include "node/base/clock.h"
#include "node/codec/writer.h"

static const char *const state_names[] = {
    [LINK_WAITING] = "connecting",
    [LINK_UP] = "up",
    [LINK_DOWN] = "down",
};

static void write_count(struct buffer *out, const char *key, uint64_t count)
{
    writer_text(out, key);
    writer_uint64(out, count);
}

static void write_text(struct buffer *out, const char *key, const char *text)
{
    writer_text(out, key);
    if (text)
        writer_text(out, text);
    else
        writer_nil(out);
}

static const char *state_of(const struct cluster_node *node, enum link_state state)
{
    if (node && !node->listed)
        return "unlisted";
    return node && !node->started && state == LINK_WAITING ? "idle" : state_names[state];
}

static struct link_stats stats_of(struct link *link)
{
    struct link_stats stats = {0};
    if (link)
        link_read_stats(link, &stats);
    return stats;
}

static void write_link(struct buffer *out, const struct peer *peer)
{
    struct link_stats stats = stats_of(peer->link);
    const struct link_hello *hello = peer_is_up(peer) ? link_peer(peer->link) : NULL;
    writer_map(out, 12);
    write_text(out, "address", peer->address ? peer->address : hello ? stats.address : NULL);
    write_text(out, "name", hello && hello->size > 0 ? hello->data : NULL);
    write_text(out, "state", state_of(peer->node, peer_state(peer)));
    writer_text(out, "connected");
    writer_boolean(out, stats.connected);
    writer_text(out, "round_trip_ms");
    writer_double(out, (double)stats.round_trip_ns / (double)NS_PER_MS);
    write_count(out, "backlog_bytes", stats.backlog_bytes);
    write_count(out, "bytes_sent", stats.bytes_sent);
    write_count(out, "bytes_received", stats.bytes_received);
    write_count(out, "messages_sent", stats.messages_sent);
    write_count(out, "messages_received", stats.messages_received);
    write_count(out, "resets", stats.resets);
    write_count(out, "undelivered", stats.undelivered);
}

static void write_node(struct buffer *out, const struct cluster_node *node)
{
    enum link_state best = LINK_DOWN;
    for (size_t i = 0; i < node->peer_count && best != LINK_UP; i++) {
        enum link_state state = peer_state(node->peers[i]);
        best = state == LINK_DOWN ? best : state;
    }
    writer_text(out, node->name);
    writer_map(out, 3);
    write_count(out, "waiting_bytes", stats_of(node->lobby).backlog_bytes);
    write_text(out, "state", state_of(node, best));
    writer_text(out, "links");
    writer_array(out, node->peer_count);
    for (size_t i = 0; i < node->peer_count; i++)
        write_link(out, node->peers[i]);
}

static void report_on_loop(void *out)
{
    const struct cluster_node *newest = cluster_node_newest();
    size_t count = 0;
    for (const struct cluster_node *node = newest; node; node = node->older)
        count++;
    writer_map(out, count);
    for (const struct cluster_node *node = newest; node; node = node->older)
        write_node(out, node);

    count = 0;
    LIST_EACH (link, peer_sessions())
        count += !peer_is_named(CONTAINER_OF(link, struct peer, session));
    writer_array(out, count);
    LIST_EACH (link, peer_sessions()) {
        if (!peer_is_named(CONTAINER_OF(link, struct peer, session)))
            write_link(out, CONTAINER_OF(link, struct peer, session));
    }
}

void cluster_report(struct buffer *packed)
{
    loop_call(report_on_loop, packed);
}
