/* A queue with any number of producers and one consumer, which also knows whether that consumer
 * is asleep: the one push that finds it so must wake it. It owns nothing.
 *
 * Producers push on a stack. The consumer takes the whole stack and reverses it, so it touches
 * the shared word once for a batch. */
#ifndef NODE_BASE_INBOX_H
#define NODE_BASE_INBOX_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct inbox_item {
    struct inbox_item *next;
};

/* All zero is an empty inbox whose consumer is awake. */
struct inbox {
    _Atomic(struct inbox_item *) newest;
};

#define INBOX_ASLEEP ((struct inbox_item *)1)

/* Any thread. True means that the consumer was asleep, and is now the caller's to wake. */
static inline bool inbox_push(struct inbox *inbox, struct inbox_item *item)
{
    struct inbox_item *seen = atomic_load_explicit(&inbox->newest, memory_order_relaxed);
    do {
        item->next = seen == INBOX_ASLEEP ? NULL : seen;
        /* Releases the item to inbox_take(), and acquires the consumer from inbox_sleep(). */
    } while (!atomic_compare_exchange_weak(&inbox->newest, &seen, item));
    return seen == INBOX_ASLEEP;
}

/* Consumer, while awake. */
static inline bool inbox_is_empty(const struct inbox *inbox)
{
    return atomic_load(&inbox->newest) == NULL;
}

/* Consumer, while awake. Everything pushed so far, oldest first. `visit` may be NULL, and sees the
 * items newest first. */
static inline struct inbox_item *inbox_take_visiting(struct inbox *inbox,
                                                     void (*visit)(struct inbox_item *item))
{
    if (inbox_is_empty(inbox))
        return NULL;
    struct inbox_item *item = atomic_exchange(&inbox->newest, NULL), *oldest = NULL;
    while (item) {
        struct inbox_item *earlier = item->next;
        if (visit)
            visit(item);
        item->next = oldest;
        oldest = item;
        item = earlier;
    }
    return oldest;
}

static inline struct inbox_item *inbox_take(struct inbox *inbox)
{
    return inbox_take_visiting(inbox, NULL);
}

/* Consumer. False means that there are items, and it stays awake. After true, another thread may
 * be the consumer at once. */
static inline bool inbox_sleep(struct inbox *inbox)
{
    struct inbox_item *empty = NULL;
    return atomic_compare_exchange_strong(&inbox->newest, &empty, INBOX_ASLEEP);
}

/* Any thread. True means that the consumer was asleep, and that the caller now is the consumer. */
static inline bool inbox_claim(struct inbox *inbox)
{
    struct inbox_item *asleep = INBOX_ASLEEP;
    /* Acquires from inbox_sleep(). */
    return atomic_load_explicit(&inbox->newest, memory_order_relaxed) == asleep &&
           atomic_compare_exchange_strong(&inbox->newest, &asleep, NULL);
}

#endif
