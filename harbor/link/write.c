/* The writer: turns what is queued into sealed records, and many records into one write. */
#include "harbor/link/state.h"

/* The kernel takes this much as one packet. With larger writes, the peer would also open less of a
 * message while this node seals the rest. */
#define WRITE_BYTES ((size_t)65000)
#define WRITE_RECORDS_MAX 16
/* After these, the rest is left to a later task, so that the worker gets on with others. */
#define WRITES_PER_TURN 4

/* Texts, each with room before it for its length and after it for its tag. */
struct gathered {
    struct buffer bytes;
    size_t ends[WRITE_RECORDS_MAX];
    unsigned count;
};

static struct record_head head_for(struct link *link)
{
    link->acknowledged = link->received;
    link->unacknowledged_bytes = 0;
    link->ack_wanted = false;
    return (struct record_head){.received = link->received,
                                .revision = atomic_load(&link->group->revision)};
}

static void end_record(struct gathered *gathered)
{
    gathered->bytes.size += NOISE_TAG_BYTES;
    gathered->ends[gathered->count++] = gathered->bytes.size;
}

/* The echo is the peer's stamp, moved on by the time that it was kept here. */
static void write_heartbeat(struct link *link, struct buffer *text)
{
    uint64_t now_ns = link->host->now_ns(link->host);
    struct frame frame = {.kind = FRAME_HEARTBEAT, .stamp_us = now_ns / NS_PER_US};
    if (link->peer_stamp_us != 0)
        frame.echo_us = link->peer_stamp_us + (now_ns - link->peer_stamp_heard_ns) / NS_PER_US;
    frame_write(text, &frame);
    link->heartbeat_wanted = false;
}

static bool next_record_fits(const struct outbox *box, const struct gathered *gathered)
{
    size_t most = LENGTH_BYTES + OUTBOX_HEADS_MAX + outbox_next_size(box) + NOISE_TAG_BYTES;
    return gathered->count < WRITE_RECORDS_MAX && gathered->bytes.size + most <= WRITE_BYTES;
}

/* Under `lock`. The texts are copied, so that an acknowledgement can free them at any time. */
static void gather(struct link *link, struct gathered *gathered)
{
    struct buffer *bytes = &gathered->bytes;
    if (link->heartbeat_wanted || (link->ack_wanted && !outbox_has_record(&link->outbox))) {
        struct record_head head = head_for(link);
        bytes->size += LENGTH_BYTES;
        frame_write_head(bytes, &head);
        if (link->heartbeat_wanted)
            write_heartbeat(link, bytes);
        end_record(gathered);
    }
    while (outbox_has_record(&link->outbox) && next_record_fits(&link->outbox, gathered)) {
        struct record_head head = head_for(link);
        bytes->size += LENGTH_BYTES;
        outbox_take(&link->outbox, &head, bytes);
        end_record(gathered);
    }
    link->stats.bytes_sent += bytes->size;
}

static void seal_and_write(struct link_connection *connection, const struct gathered *gathered)
{
    uint8_t *bytes = (uint8_t *)gathered->bytes.bytes;
    size_t at = 0;
    for (unsigned i = 0; i < gathered->count; i++)
        at += connection_seal(connection, bytes + at,
                              gathered->ends[i] - at - LENGTH_BYTES - NOISE_TAG_BYTES);
    if (at > 0)
        connection_write(connection, bytes, at);
}

/* Under `write_lock`. A link with no connection, or a full one, is written when that changes. */
static void write_due(struct link *link, bool is_task)
{
    char space[WRITE_BYTES];
    struct link_connection *connection = link->connection;
    for (int turn = 1;; turn++) {
        struct gathered gathered = {.bytes = {.bytes = space, .capacity = sizeof space}};
        bool writable = connection && !connection->blocked;
        pthread_mutex_lock(&link->lock);
        if (is_task && turn == 1)
            link->flush_queued = false;
        link->unwritten_bytes = link->unwritten_turns = 0;
        if (writable)
            gather(link, &gathered);
        bool more = writable && outbox_has_record(&link->outbox);
        if (more && turn == WRITES_PER_TURN)
            write_later(link);
        pthread_mutex_unlock(&link->lock);
        assert(gathered.bytes.bytes == space);
        seal_and_write(connection, &gathered);
        if (!more || turn == WRITES_PER_TURN)
            return;
    }
}

NEVER_INLINE void write_later(struct link *link)
{
    if (link->flush_queued)
        return;
    link->flush_queued = true;
    link_retain(link);
    link->host->defer(link->host, &link->flush);
}

void write_task(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, flush);
    pthread_mutex_lock(&link->write_lock);
    write_due(link, true);
    pthread_mutex_unlock(&link->write_lock);
    link_release(link);
}

NEVER_INLINE void write_now(struct link *link)
{
    if (pthread_mutex_trylock(&link->write_lock) == 0) {
        write_due(link, false);
        pthread_mutex_unlock(&link->write_lock);
        return;
    }
    pthread_mutex_lock(&link->lock);
    link->unwritten_bytes = link->unwritten_turns = 0;
    write_later(link);
    pthread_mutex_unlock(&link->lock);
}

void write_goodbye(struct link *link, const char *cause)
{
    struct buffer text = {0};
    pthread_mutex_lock(&link->write_lock);
    pthread_mutex_lock(&link->lock);
    struct record_head head = head_for(link);
    pthread_mutex_unlock(&link->lock);
    frame_write_head(&text, &head);
    frame_write(&text, &(struct frame){.kind = FRAME_GOODBYE,
                                       .bytes = {cause, strnlen(cause, CAUSE_CAPACITY)}});
    connection_send(link->connection, &text);
    pthread_mutex_unlock(&link->write_lock);
}
