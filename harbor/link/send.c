/* The sender's side of a message: where it goes in each state of the link. */
#include "harbor/link/state.h"

#include <stdio.h>

/* The sender writes, without waiting for the task, once this much is queued. The peer then works on
 * that while this node makes more. Nobody waits for sends, so more of them share a system call. */
#define EAGER_TURNS 48
#define EAGER_BYTES OUTBOX_BATCH_BYTES
#define EAGER_BYTES_OF_SENDS (3 * OUTBOX_BATCH_BYTES)
/* Counted for each message, as its share of the peer's work. */
#define MESSAGE_WEIGHT_BYTES 64
/* Amid a flood of sends the task waits behind long turns, so a call or a reply is written at once.
 * This many sends, in either direction, pay for one such write, and a few can be saved up. */
#define SENDS_PER_HASTE 64
#define SENDS_SAVED_MAX (32 * SENDS_PER_HASTE)

/* NULL for a call that is this node's to keep until it ends. */
static inline struct relay *relay_for(struct link *link, const struct envelope *envelope)
{
    struct link_group *group = link->group;
    uint32_t origin = handle_node(envelope->source);
    if (LIKELY(origin == group->node) || origin == 0 || !group_is_mesh(group))
        return NULL;
    struct relay *relay = must_alloc(sizeof *relay);
    *relay = (struct relay){.caller = envelope->source, .session = envelope->session};
    return relay;
}

void send_queue(struct link *link, const struct envelope *envelope, struct message *message)
{
    bool is_call = envelope->type & ENVELOPE_CALL;
    struct relay *relay = is_call ? relay_for(link, envelope) : NULL;
    link->unwritten_bytes += message->size + MESSAGE_WEIGHT_BYTES;
    link->unwritten_turns += is_call || envelope_is_reply(envelope);
    link->stats.messages_sent++;
    if (LIKELY(message->size <= OUTBOX_INLINE_MAX)) {
        outbox_add_small(&link->outbox, envelope, message, relay);
        message_free(message);
    } else {
        outbox_add_large(&link->outbox, envelope, message, relay);
    }
    if (is_call && !relay) {
        struct call_place place = {link, link->outbox.batches_opened,
                                   atomic_load_explicit(&link->group->era, memory_order_relaxed)};
        calls_add(&link->group->calls, call_key(envelope->source, envelope->session), &place);
    }
    if (!link->flush_queued)
        write_later(link);
}

/* Releases `lock`. */
static NEVER_INLINE void drop(struct link *link, const struct envelope *envelope,
                              struct message *message)
{
    char cause[CAUSE_CAPACITY];
    bool is_call = envelope->type & ENVELOPE_CALL;
    if (is_call)
        snprintf(cause, sizeof cause, "%s", link->cause);
    if (envelope_is_reply(envelope))
        link->replies_lost_to = ANYONE;
    pthread_mutex_unlock(&link->lock);
    message_free(message);
    if (is_call)
        failure_end_call(link, cause, &(struct failed_call){envelope->source, envelope->session});
    else if (!envelope_is_reply(envelope) && envelope->type != ENVELOPE_CONTROL)
        failure_count_sends(link, 1);
}

/* Under `lock`, for a call or a reply. */
static inline bool affords_haste(struct link *link)
{
    int64_t messages =
        (int64_t)(link->stats.messages_sent + RELAXED_LOAD(&link->messages_received));
    /* This message and its counterpart are no sends. */
    link->messages_spent = MAX_OF(link->messages_spent + 2, messages - SENDS_SAVED_MAX);
    if (LIKELY(messages - link->messages_spent < SENDS_PER_HASTE))
        return false;
    link->messages_spent += SENDS_PER_HASTE;
    return true;
}

/* Under `lock`, after a message has been queued. */
static inline bool should_write(struct link *link, bool is_turn)
{
    if (!is_turn)
        return link->unwritten_bytes >= EAGER_BYTES_OF_SENDS;
    return affords_haste(link) || link->unwritten_turns >= EAGER_TURNS ||
           link->unwritten_bytes >= EAGER_BYTES;
}

struct submission {
    struct service *sender;
    const struct envelope *envelope;
    struct message *message;
    bool limited;
};

/* Releases `lock`. */
static inline enum send_result submit_locked(struct link *link, const struct submission *what)
{
    enum link_state state = atomic_load_explicit(&link->state, memory_order_relaxed);
    if (UNLIKELY(state == LINK_DOWN)) {
        drop(link, what->envelope, what->message);
        return SEND_OK;
    }
    /* One that has crossed a link is past raising in its sender. */
    if (what->limited && UNLIKELY(what->message->flags & MESSAGE_ADMITTED)) {
        onward_check(link, what->envelope, what->message->size);
    } else if (what->limited && UNLIKELY(limit_is_reached(link, &what->envelope->to))) {
        pthread_mutex_unlock(&link->lock);
        message_free(what->message);
        return SEND_FULL;
    }
    bool held = what->limited && what->sender &&
                pause_hold(link, what->sender, what->envelope, what->message->size);
    unsigned turns = link->unwritten_turns;
    if (LIKELY(state == LINK_UP))
        send_queue(link, what->envelope, what->message);
    else
        waiting_add(link, what->envelope, what->message);
    bool eager = should_write(link, link->unwritten_turns > turns);
    pthread_mutex_unlock(&link->lock);
    if (eager)
        write_now(link);
    return held ? SEND_CROWDED : SEND_OK;
}

/* Releases the sharer's `lock`. */
static NEVER_INLINE enum send_result submit_shared(struct link *sharer,
                                                   const struct submission *what)
{
    struct link *carrier = sharer->carrier;
    uint64_t epoch = sharer->epoch;
    link_retain(carrier);
    pthread_mutex_unlock(&sharer->lock);
    pthread_mutex_lock(&carrier->lock);
    enum send_result result = SEND_OK;
    if (carrier->epoch == epoch && !carrier->carrier)
        result = submit_locked(carrier, what);
    else
        drop(carrier, what->envelope, what->message);
    link_release(carrier);
    return result;
}

static inline enum send_result submit(struct link *link, const struct submission *what)
{
    pthread_mutex_lock(&link->lock);
    return link->carrier ? submit_shared(link, what) : submit_locked(link, what);
}

HOT_PATH enum send_result link_send(struct link *link, struct service *sender,
                                    const struct address *to, struct message *message)
{
    if (UNLIKELY(to->name && to->name_size > FRAME_NAME_MAX)) {
        message_free(message);
        return SEND_TOO_LARGE;
    }
    bool is_reply = message_is_reply(message);
    struct envelope envelope = {
        .type = message->type | (message->flags & MESSAGE_CALL && !is_reply ? ENVELOPE_CALL : 0),
        .source = message->source,
        .session = message->session,
        .to = {to->handle, {to->name, to->name_size}},
    };
    return submit(link, &(struct submission){sender, &envelope, message, !is_reply});
}

void send_accepted(struct link *link, const struct envelope *envelope, struct message *message)
{
    submit(link, &(struct submission){.envelope = envelope, .message = message});
}

/* Order is kept for each source. */
static bool send_control(struct link *link, uint32_t source, const void *bytes, size_t size)
{
    if (!link_is_up(link) || size > LINK_CONTROL_MAX)
        return false;
    send_accepted(link, &(struct envelope){.type = ENVELOPE_CONTROL, .source = source},
                  message_copy(bytes, size));
    return true;
}

bool link_control(struct link *link, const void *bytes, size_t size)
{
    return send_control(link, 0, bytes, size);
}

bool link_control_aside(struct link *link, const void *bytes, size_t size)
{
    return send_control(link, 1, bytes, size);
}

void send_frame(struct link *link, const struct frame *frame)
{
    assert(!link->carrier);
    pthread_mutex_lock(&link->lock);
    if (link->state == LINK_DOWN) {
        link->replies_lost_to = ANYONE;
    } else {
        outbox_add_frame(&link->outbox, frame);
        write_later(link);
    }
    pthread_mutex_unlock(&link->lock);
}
