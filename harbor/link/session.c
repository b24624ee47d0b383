/* How a session begins, changes its connection, and ends. On the loop. */
#include "harbor/link/state.h"

#include <stdio.h>

#define HEARTBEATS_PER_TIMEOUT 5
#define SHORTEST_HEARTBEAT_NS (10 * NS_PER_MS)

static void set_epoch(struct link *link, uint64_t epoch)
{
    pthread_mutex_lock(&link->lock);
    link->epoch = epoch;
    pthread_mutex_unlock(&link->lock);
}

void session_bind(struct link *link, const struct hello *peer)
{
    link->peer = peer->identity;
    link->peer.data = must_copy(peer->identity.data, peer->identity.size);
    uint64_t timeout_ms = MIN_OF(link->peer.timeout_ms, link->host->timeout_ns / NS_PER_MS);
    link->heartbeat_ns =
        MAX_OF(timeout_ms * NS_PER_MS / HEARTBEATS_PER_TIMEOUT, SHORTEST_HEARTBEAT_NS);
    map_put(&link->group->bound, link->peer.incarnation, link);
    set_epoch(link, ++link->group->hub->epochs);
}

void session_unbind(struct link *link)
{
    if (link->peer.data)
        map_remove(&link->group->bound, link->peer.incarnation);
    free((char *)link->peer.data);
    link->peer = (struct link_hello){0};
    link->peer_epoch = link->generation = link->peer_revision = 0;
    set_epoch(link, 0);
}

static void announce_up(struct link *link)
{
    link->retrying = false;
    link->wait_until_ns = NEVER;
    failure_end_outage(link);
    if (link->group->events->up)
        link->group->events->up(link->group->context, link, link_peer(link));
}

static void forget_dial_failure(struct link *link)
{
    free(link->dial_failure);
    link->dial_failure = NULL;
    link->secret_index = 0;
    link->was_rejected = false;
}

static void replace_connection(struct link *link, struct link_connection *connection)
{
    struct link_connection *old = link->connection;
    pthread_mutex_lock(&link->write_lock);
    pthread_mutex_lock(&link->lock);
    link->connection = connection;
    outbox_rewind(&link->outbox);
    if (connection) {
        link->stats.resets += link_is_up(link);
        link->heartbeat_wanted = true;
        memcpy(link->stats.address, connection->address, sizeof link->stats.address);
    }
    pthread_mutex_unlock(&link->lock);
    pthread_mutex_unlock(&link->write_lock);
    if (old)
        connection_close(old);
}

void session_detach(struct link *link)
{
    replace_connection(link, NULL);
}

static void begin(struct link *link, uint64_t now_ns)
{
    link->heard_ns = now_ns;
    failure_settle_redirects(link);
    pthread_mutex_lock(&link->lock);
    link->state = LINK_UP;
    if (group_is_mesh(link->group) &&
        (link->replies_lost_to == ANYONE || link->replies_lost_to == link->peer.incarnation))
        outbox_add_frame(&link->outbox, &(struct frame){.kind = FRAME_LOST});
    link->replies_lost_to = 0;
    waiting_release(link);
    pause_note_progress(link, now_ns);
    pthread_mutex_unlock(&link->lock);
    announce_up(link);
}

void session_attach(struct link *link, struct link_connection *connection,
                    const struct standing *peer)
{
    struct link_hub *hub = link->group->hub;
    dial_cancel_attempts(link, connection);
    forget_dial_failure(link);
    connection_stop_waiting(connection);
    connection->link = link;
    connection->phase = PHASE_RECORDS;
    connection->confirmed = connection->dialled;
    link->peer_epoch = peer->epoch;
    link->generation = peer->generation;
    replace_connection(link, connection);

    uint64_t now_ns = hub_now(hub);
    link->heartbeat_at_ns = next_beat(now_ns, link->heartbeat_ns);
    link_schedule(link, link->heartbeat_at_ns);
    if (!link_is_up(link))
        begin(link, now_ns);
    else if (!receive_acknowledgement(link, peer->received))
        session_end(link, "it acknowledged too much", "it got a malformed handshake");
    write_now(link);
}

void session_share(struct link *link, struct link *carrier)
{
    dial_cancel_attempts(link, NULL);
    forget_dial_failure(link);
    /* Senders add to what waits until the moment that it is found empty. */
    pthread_mutex_lock(&link->lock);
    while (!list_is_empty(&link->waiting)) {
        pthread_mutex_unlock(&link->lock);
        waiting_hand_over(link, carrier);
        pthread_mutex_lock(&link->lock);
    }
    link->carrier = carrier;
    link->epoch = carrier->epoch;
    link->state = LINK_UP;
    link->waiting_since_ns = 0;
    pause_open_valves(link);
    pthread_mutex_unlock(&link->lock);
    list_append(&carrier->sharers, &link->in_sharers);
    dial_soon(carrier);
    announce_up(link);
}

/* From here on, nothing more is queued. Returns the batches that may have reached the peer. */
static uint64_t shut(struct link *link, const char *cause, struct outbox_yield *lost)
{
    char *copy = must_strdup(cause);
    pthread_mutex_lock(&link->lock);
    uint64_t batches_taken = link->outbox.batches_taken;
    if (link_is_up(link))
        link->replies_lost_to = link->peer.incarnation;
    link->state = LINK_DOWN;
    link->carrier = NULL;
    free(link->cause);
    link->cause = copy;
    outbox_clear(&link->outbox, lost);
    /* They may have been meant for a later life of the peer than the session's. */
    if (lost->replies > 0 || lost->relays)
        link->replies_lost_to = ANYONE;
    link->received = link->acknowledged = link->peer_stamp_us = 0;
    link->unacknowledged_bytes = 0;
    link->stalled = link->silent = false;
    pause_open_valves(link);
    pthread_mutex_unlock(&link->lock);
    list_remove(&link->in_sharers);
    link->retrying = false;
    link->wait_until_ns = link->ack_at_ns = NEVER;
    return batches_taken;
}

/* All of session_end() that runs no event. Returns whether the owner is due one. Lost sends are
 * counted on `account`, which is this link or down already. */
static bool tear_down(struct link *link, struct link *account, const char *cause)
{
    bool is_news = link->state != LINK_DOWN && !link->retrying;
    struct outbox_yield lost = {0};
    dial_cancel_attempts(link, NULL);
    session_detach(link);
    uint64_t batches_taken = shut(link, cause, &lost);
    pause_clear(link);
    limit_clear(link);
    onward_clear(link);
    failure_end_calls(link, batches_taken);
    failure_report_relays(link, lost.relays, false);
    failure_count_sends(account, lost.sends + waiting_fail(link));
    receive_abandon(link);
    session_unbind(link);
    dial_soon(link);
    return is_news;
}

void session_end(struct link *link, const char *cause, const char *goodbye)
{
    /* The words may belong to something that an event frees. */
    char words[CAUSE_CAPACITY];
    snprintf(words, sizeof words, "%s", cause);
    if (goodbye && link->connection)
        write_goodbye(link, goodbye);

    /* A link that the peer dialled ends with its session, but the one that shared it goes on. */
    struct link *account = link->address || list_is_empty(&link->sharers)
                               ? link
                               : CONTAINER_OF(link->sharers.next, struct link, in_sharers);

    /* All are down before the owner hears of any. */
    struct buffer fallen = {0};
    LIST_EACH (item, &link->sharers) {
        struct link *sharer = CONTAINER_OF(item, struct link, in_sharers);
        tear_down(sharer, sharer, words);
        buffer_append(&fallen, (const void *)&sharer, sizeof(struct link *));
    }
    if (tear_down(link, account, words))
        buffer_append(&fallen, (const void *)&link, sizeof(struct link *));

    struct link_group *group = link->group;
    for (size_t i = 0; i < fallen.size / sizeof(struct link *); i++) {
        struct link *each = ((struct link **)fallen.bytes)[i];
        if (!each->closed && group->events->down)
            group->events->down(group->context, each, words);
    }
    buffer_free(&fallen);
}
