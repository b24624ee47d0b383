/* The calls that this node has in flight over one group of links, so that each ends exactly once.
 * A call is with one link at a time, and fails when that goes down. Its reply may come over
 * another, if it was redirected. A call that was failed while it might still run is remembered
 * for a while, so that a late reply does not end it again.
 *
 * Any thread. The table's locks are taken last, after those of a link. */
#ifndef HARBOR_LINK_CALLS_H
#define HARBOR_LINK_CALLS_H
#include "harbor/link/frame.h"
#include "node/base/list.h"
#include "node/base/map.h"

#include <pthread.h>

#define CALL_SHARDS 16

struct call_shard {
    pthread_mutex_t lock;
    struct map calls;
    struct list past; /* calls that are no longer in flight, oldest first */
    size_t past_count;
    char padding[CACHE_LINE];
};

struct calls {
    struct call_shard shards[CALL_SHARDS];
};

/* Where a call is. `batch` is the outbox's number for the batch that it went in, or 0 once it
 * has been redirected. `era` is the group's when the call was made. */
struct call_place {
    struct link *link;
    uint64_t batch, era;
};

struct failed_call {
    uint32_t caller;
    int32_t session;
    bool was_sent;
};

static inline uint64_t call_key(uint32_t caller, int32_t session)
{
    return (uint64_t)caller << 32 | (uint32_t)session;
}

void calls_init(struct calls *calls);
void calls_destroy(struct calls *calls);

void calls_add(struct calls *calls, uint64_t key, const struct call_place *place);

/* For a reply, or a caller that has stopped waiting. False means that the call has failed. */
bool calls_remove(struct calls *calls, uint64_t key);

/* For a call that was redirected back to this node. False means that it has failed. */
bool calls_return(struct calls *calls, uint64_t key);

/* Which calls to fail: those that are with `link`, in batches up to `last`. */
struct call_choice {
    const struct link *link;
    uint64_t last, last_sent;
};

/* Appends a struct failed_call for each. */
void calls_fail_all(struct calls *calls, const struct call_choice *choice, struct buffer *failed);

/* Takes in the news from `from` that a call has left it. News can overtake earlier news, and is
 * then kept until that has come. `link_of` runs under a lock, and gives the link that a move leads
 * to, or NULL. True means that the call is now with `place->link`, after the move left in `move`.
 */
bool calls_move(struct calls *calls, const struct link *from, struct move *move,
                struct link *(*link_of)(void *context, uint32_t node), void *context,
                struct call_place *place);

/* Fails a call that was sent. False means that it has ended already. */
bool calls_fail(struct calls *calls, uint64_t key);

/* Those in flight. */
size_t calls_count(struct calls *calls);

#endif
