/* From a record to mailboxes. On the loop. An event may end the session at any point, so what
 * follows one first checks that the epoch is still the same. */
#include "harbor/link/state.h"

#include <stdio.h>

/* An acknowledgement waits this long, or for this many bytes, for a record to ride on. */
#define ACK_DELAY_NS (20 * NS_PER_MS)
#define ACK_BYTES ((size_t)256 << 10)
/* In the middle of a large message, whose sender has a wider window and is busy sealing. */
#define ACK_BYTES_MIDWAY ((size_t)768 << 10)

static inline uint32_t resolve(struct link *link, const struct target *to)
{
    if (LIKELY(!to->name.bytes))
        return to->handle;
    const struct link_group *group = link->group;
    if (!group->events->resolve)
        return 0;
    return group->events->resolve(group->context, link, to->name.bytes, to->name.size);
}

/* Whether the call's caller is on neither side of the link. */
static bool is_relayed(const struct link *link, const struct envelope *envelope)
{
    return group_is_mesh(link->group) && handle_node(envelope->source) != link->peer.node;
}

static void refuse(struct link *link, const struct arrival *arrival, enum send_result result)
{
    const struct envelope *envelope = &arrival->envelope;
    const char *cause = route_refusal(result);
    if (!(envelope->type & ENVELOPE_CALL)) {
        /* A watch may well be taken back after its service has ended. */
        if (result == SEND_NO_SERVICE && envelope->type == PTYPE_WATCH)
            return;
        char target[CAUSE_CAPACITY];
        if (envelope->to.name.bytes)
            copy_cause(target, envelope->to.name);
        else
            snprintf(target, sizeof target, ":%08x", envelope->to.handle);
        hub_log(link->group->hub, LOG_LEVEL_WARNING, "dropped a message from %s to %s: %s",
                link->label, target, cause);
    } else if (is_relayed(link, envelope)) {
        link->host->fail_call(link->host, envelope->source, envelope->session, cause);
    } else {
        struct envelope error = {PTYPE_ERROR, arrival->destination, envelope->session,
                                 .to.handle = envelope->source};
        send_accepted(link, &error, message_copy(cause, strlen(cause)));
    }
}

static void deliver_control(struct link *link, const void *bytes, size_t size)
{
    if (link->group->events->control)
        link->group->events->control(link->group->context, link, bytes, size);
}

/* False means that the message is a reply to a call that has failed already. */
static inline bool settle_calls(struct link *link, const struct arrival *arrival)
{
    struct link_group *group = link->group;
    const struct envelope *envelope = &arrival->envelope;
    if (envelope_is_reply(envelope))
        return calls_remove(&group->calls, call_key(arrival->destination, envelope->session));
    /* One of this node's own calls has been redirected back here. */
    if (envelope->type & ENVELOPE_CALL && UNLIKELY(handle_node(envelope->source) == group->node) &&
        group_is_mesh(group))
        return calls_return(&group->calls, call_key(envelope->source, envelope->session));
    return true;
}

static void deliver(struct link *link, const struct arrival *arrival)
{
    const struct link_group *group = link->group;
    const struct envelope *envelope = &arrival->envelope;
    struct message *message = arrival->message;
    bool wanted = settle_calls(link, arrival);
    if (UNLIKELY(!message)) {
        if (!envelope_is_reply(envelope))
            refuse(link, arrival, SEND_TOO_LARGE);
        else if (wanted)
            link->host->fail_call(link->host, arrival->destination, envelope->session,
                                  "the reply is larger than max_message");
        return;
    }
    if (UNLIKELY(envelope->type == ENVELOPE_CONTROL || !wanted)) {
        if (wanted)
            deliver_control(link, message->data, message->size);
        message_free(message);
        return;
    }
    message_stamp(message, envelope->source, (uint8_t)envelope->type, envelope->session);
    message->flags |= MESSAGE_ADMITTED | (envelope->type & ENVELOPE_CALL ? MESSAGE_CALL : 0);

    uint64_t epoch = link->epoch;
    enum send_result result = SEND_NO_SERVICE;
    onward_delivery = (struct delivery){link, &envelope->to};
    if (UNLIKELY(arrival->destination == 0))
        message_free(message);
    else if (group->events->receive)
        result = group->events->receive(group->context, link, arrival->destination, message);
    else
        result = route_send(NULL, arrival->destination, message);
    onward_delivery.link = NULL;
    if (LIKELY(result == SEND_OK) || envelope_is_reply(envelope) || link->epoch != epoch)
        return;
    if (result != SEND_CROWDED) {
        refuse(link, arrival, result);
        return;
    }
    pause_report(link, &envelope->to, arrival->destination);
    limit_check(link, &envelope->to, arrival->destination);
}

static inline struct arrival arrival_of(struct link *link, const struct frame *frame)
{
    return (struct arrival){frame->envelope, resolve(link, &frame->envelope.to), NULL};
}

static inline bool fits(const struct link *link, const struct frame *frame, size_t size)
{
    return size <=
           (frame->envelope.type == ENVELOPE_CONTROL ? LINK_CONTROL_MAX : link->host->max_message);
}

static inline void on_message(struct link *link, const struct frame *frame)
{
    struct arrival arrival = arrival_of(link, frame);
    if (LIKELY(fits(link, frame, frame->bytes.size)))
        arrival.message = message_copy(frame->bytes.bytes, frame->bytes.size);
    if (LIKELY(link->assembly.pairs.count == 0) || !assembly_hold(&link->assembly, &arrival))
        deliver(link, &arrival);
}

static bool on_begin(struct link *link, const struct frame *frame)
{
    struct arrival arrival = arrival_of(link, frame);
    return assembly_begin(&link->assembly, &arrival, frame->stream, frame->size,
                          fits(link, frame, frame->size));
}

static bool on_chunk(struct link *link, const struct frame *frame)
{
    uint64_t pair;
    if (!assembly_add(&link->assembly, frame->stream, frame->bytes, &pair))
        return false;
    for (struct arrival arrival; assembly_next(&link->assembly, pair, &arrival);) {
        deliver(link, &arrival);
        target_free(&arrival.envelope.to);
    }
    return true;
}

static void on_heartbeat(struct link *link, const struct frame *frame)
{
    uint64_t now_us = link->heard_ns / NS_PER_US;
    pthread_mutex_lock(&link->lock);
    /* The first is answered at once, so that a new link soon knows its round trip. */
    bool is_first = link->peer_stamp_us == 0 && frame->stamp_us != 0;
    link->heartbeat_wanted |= is_first;
    link->peer_stamp_us = frame->stamp_us;
    link->peer_stamp_heard_ns = link->heard_ns;
    if (frame->echo_us != 0 && frame->echo_us <= now_us)
        link->stats.round_trip_ns = (now_us - frame->echo_us) * NS_PER_US;
    pthread_mutex_unlock(&link->lock);
    if (is_first)
        write_now(link);
}

static void on_goodbye(struct link *link, const struct frame *frame)
{
    char cause[CAUSE_CAPACITY];
    copy_cause(cause, frame->bytes);
    session_end(link, cause, NULL);
}

/* False means that the peer has broken the protocol. */
static inline bool on_frame(struct link *link, const struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_MESSAGE:
        on_message(link, frame);
        return true;
    case FRAME_BEGIN:
        return on_begin(link, frame);
    case FRAME_CHUNK:
        return on_chunk(link, frame);
    case FRAME_PAUSE:
    case FRAME_RESUME:
        pause_obey(link, frame);
        return true;
    case FRAME_FULL:
    case FRAME_ROOM:
        limit_obey(link, frame);
        return true;
    case FRAME_MOVED:
        failure_follow_move(link, frame->move);
        return true;
    case FRAME_LOST:
        failure_hear_of_loss(link);
        return true;
    case FRAME_HEARTBEAT:
        on_heartbeat(link, frame);
        return true;
    case FRAME_GOODBYE:
        on_goodbye(link, frame);
        return true;
    default:
        return false;
    }
}

static bool on_frames(struct link *link, struct reader *reader)
{
    uint64_t epoch = link->epoch, messages = 0;
    bool valid = true;
    while (valid && reader_left(reader) > 0 && link->epoch == epoch) {
        struct frame frame;
        valid = frame_read(reader, &frame) && on_frame(link, &frame);
        messages += valid && frame.kind <= FRAME_BEGIN;
    }
    atomic_fetch_add_explicit(&link->messages_received, messages, memory_order_relaxed);
    return valid;
}

/* Under `lock`. */
static bool acknowledge(struct link *link, uint64_t sequence, struct outbox_yield *arrived)
{
    if (sequence <= link->outbox.acknowledged)
        return true;
    if (!outbox_acknowledge(&link->outbox, sequence, arrived))
        return false;
    pause_note_progress(link, link->heard_ns);
    if (link->outbox.turn_count > 0)
        write_later(link);
    return true;
}

bool receive_acknowledgement(struct link *link, uint64_t sequence)
{
    struct outbox_yield arrived = {0};
    pthread_mutex_lock(&link->lock);
    bool valid = acknowledge(link, sequence, &arrived);
    pthread_mutex_unlock(&link->lock);
    failure_report_relays(link, arrived.relays, true);
    return valid;
}

/* Does the books for a record. False means that the peer has broken the protocol. */
static bool on_head(struct link *link, const struct record_head *head, size_t size)
{
    if (head->sequence > link->received + 1)
        return false;
    struct outbox_yield arrived = {0};
    pthread_mutex_lock(&link->lock);
    bool valid = acknowledge(link, head->received, &arrived);
    link->silent = false;
    link->received = MAX_OF(link->received, head->sequence);
    link->stats.bytes_received += LENGTH_BYTES + size + NOISE_TAG_BYTES;
    link->unacknowledged_bytes += size;
    bool ack_now =
        link->unacknowledged_bytes >= (link->assembly.filling > 0 ? ACK_BYTES_MIDWAY : ACK_BYTES);
    link->ack_wanted |= ack_now;
    pthread_mutex_unlock(&link->lock);

    if (UNLIKELY(arrived.relays))
        failure_report_relays(link, arrived.relays, true);
    if (ack_now) {
        write_now(link);
    } else if (head->sequence != 0 && link->ack_at_ns == NEVER) {
        link->ack_at_ns = next_beat(link->heard_ns, ACK_DELAY_NS);
        link_schedule(link, link->ack_at_ns);
    }
    return valid;
}

static bool on_record(struct link *link, const uint8_t *text, size_t size)
{
    struct reader reader = reader_of(text, size);
    struct record_head head;
    if (!frame_read_head(&reader, &head))
        return false;
    bool is_repeat = head.sequence != 0 && head.sequence <= link->received;
    if (!on_head(link, &head, size))
        return false;
    if (head.revision != link->peer_revision) {
        link->peer_revision = head.revision;
        if (link->group->events->revision)
            link->group->events->revision(link->group->context, link, head.revision);
    }
    return is_repeat || !link_is_up(link) || on_frames(link, &reader);
}

void receive_record(struct link *link, const uint8_t *text, size_t size)
{
    /* A new connection would only bring the same record again, so the session ends. */
    if (!on_record(link, text, size)) {
        hub_log(link->group->hub, LOG_LEVEL_ERROR, "%s sent a malformed record", link->label);
        session_end(link, "it sent a malformed record", "it got a malformed record");
    }
}

struct abandonment {
    struct link *link;
    size_t sends;
};

/* The peer fails its own calls, but takes the others for delivered once they are acknowledged. */
static void abandon(void *context, const struct envelope *envelope)
{
    struct abandonment *abandonment = context;
    struct link *link = abandonment->link;
    if (!(envelope->type & ENVELOPE_CALL))
        abandonment->sends += envelope->type != ENVELOPE_CONTROL && !envelope_is_reply(envelope);
    else if (is_relayed(link, envelope) && handle_node(envelope->source) != link->group->node)
        failure_end_call(link, link->cause,
                         &(struct failed_call){envelope->source, envelope->session, true});
}

void receive_abandon(struct link *link)
{
    struct abandonment abandonment = {link};
    assembly_clear(&link->assembly, abandon, &abandonment);
    if (abandonment.sends > 0)
        hub_log(link->group->hub, LOG_LEVEL_WARNING,
                "dropped %zu sends from %s, which went down in the middle of a large one",
                abandonment.sends, link->label);
}
