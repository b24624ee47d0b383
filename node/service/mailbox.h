/* A service's messages, oldest first, with their number and weight. It owns them. */
#ifndef NODE_SERVICE_MAILBOX_H
#define NODE_SERVICE_MAILBOX_H
#include "node/service/message.h"

/* A load holds two sums in one word, so that one atomic addition keeps both: messages in the high
 * half, and their memory in units of 64 bytes in the low half. */
#define MAILBOX_UNIT 64

struct mailbox {
    /* Written by senders. */
    struct inbox inbox;
    _Atomic uint64_t load_in;
    /* Written by the consumer. Its owner puts a cache line's end between the two pairs. */
    _Atomic uint64_t load_out;
    struct inbox_item *taken;
};

static inline uint64_t mailbox_load_of(const struct message *message)
{
    return (UINT64_C(1) << 32) + 1 + message->size / MAILBOX_UNIT;
}

static inline size_t mailbox_load_count(uint64_t load)
{
    return load >> 32;
}

static inline size_t mailbox_load_bytes(uint64_t load)
{
    return (load & UINT32_MAX) * MAILBOX_UNIT;
}

/* Any thread. What is queued now. */
static inline uint64_t mailbox_load(const struct mailbox *mailbox)
{
    /* Acquires from mailbox_pop(), so that all that went out is seen to have come in. */
    uint64_t out = atomic_load_explicit(&mailbox->load_out, memory_order_acquire);
    return atomic_load_explicit(&mailbox->load_in, memory_order_relaxed) - out;
}

static inline size_t mailbox_length(const struct mailbox *mailbox)
{
    return mailbox_load_count(mailbox_load(mailbox));
}

/* Any thread, before mailbox_push(). Counts a message in, and returns true about once in 64
 * messages or 64 KiB: often enough to look at the load, which costs the consumer a cache miss. */
static inline bool mailbox_admit(struct mailbox *mailbox, const struct message *message)
{
    uint64_t load = mailbox_load_of(message);
    uint64_t before = atomic_fetch_add_explicit(&mailbox->load_in, load, memory_order_relaxed);
    return (before ^ (before + load)) & ~(UINT64_C(63) << 32 | 1023);
}

/* Any thread. True means that the service was asleep, and is the caller's to wake. */
static inline bool mailbox_push(struct mailbox *mailbox, struct message *message)
{
    /* Reversing a flood from another core would wait for one cache miss after another. So each
     * message points further back than its link does, and the misses overlap. */
    static _Thread_local struct {
        const void *messages[8];
        unsigned count;
    } recent;
    const void **oldest = &recent.messages[recent.count++ % COUNT_OF(recent.messages)];
    message->earlier = *oldest;
    *oldest = message;
    return inbox_push(&mailbox->inbox, &message->link);
}

/* Consumer. Puts a message ahead of all others. */
static inline void mailbox_push_front(struct mailbox *mailbox, struct message *message)
{
    SOLE_WRITER_ADD(&mailbox->load_out, -mailbox_load_of(message));
    message->link.next = mailbox->taken;
    mailbox->taken = &message->link;
}

/* Any thread. If the service is asleep, makes this its one message and returns true: it is then the
 * caller's to wake. That takes one atomic update, where admitting, pushing and taking need three.
 */
static inline bool mailbox_hand_over(struct mailbox *mailbox, struct message *message)
{
    if (!inbox_claim(&mailbox->inbox))
        return false;
    mailbox_push_front(mailbox, message);
    return true;
}

static inline void mailbox_fetch_earlier(struct inbox_item *item)
{
    __builtin_prefetch(CONTAINER_OF(item, struct message, link)->earlier, 1);
}

/* Consumer. NULL means empty. */
static inline struct message *mailbox_pop(struct mailbox *mailbox)
{
    struct inbox_item *item = mailbox->taken
                                  ? mailbox->taken
                                  : inbox_take_visiting(&mailbox->inbox, mailbox_fetch_earlier);
    if (!item)
        return NULL;
    mailbox->taken = item->next;
    __builtin_prefetch(item->next);
    struct message *message = CONTAINER_OF(item, struct message, link);
    uint64_t out = atomic_load_explicit(&mailbox->load_out, memory_order_relaxed);
    atomic_store_explicit(&mailbox->load_out, out + mailbox_load_of(message), memory_order_release);
    return message;
}

/* Consumer. */
static inline bool mailbox_is_empty(const struct mailbox *mailbox)
{
    return !mailbox->taken && inbox_is_empty(&mailbox->inbox);
}

/* Consumer. False means that there are messages, and it stays awake. */
static inline bool mailbox_sleep(struct mailbox *mailbox)
{
    return !mailbox->taken && inbox_sleep(&mailbox->inbox);
}

#endif
