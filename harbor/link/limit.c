/* The hard limits, at which a send raises: the link's own backlog, and a mailbox on the peer.
 *
 * A message that has crossed is past raising in its sender, so it is delivered even to a full
 * mailbox. The peer is told, and refuses the next ones until there is room. */
#include "harbor/link/state.h"

/* Before the first session there is no telling whether anyone will ever read. */
#define WAITING_LIMIT_BYTES ((size_t)64 << 20)
#define RECHECK_NS (50 * NS_PER_MS)

struct full_receiver {
    struct target target;
    uint32_t handle;
};

bool limit_is_reached(const struct link *link, const struct target *to)
{
    size_t limit = link->host->backlog_limit;
    return outbox_backlog(&link->outbox) >= limit ||
           link->waiting_bytes >= MIN_OF(limit, WAITING_LIMIT_BYTES) ||
           (link->full_targets.count > 0 && map_get(&link->full_targets, target_key(to)));
}

void limit_obey(struct link *link, const struct frame *frame)
{
    pthread_mutex_lock(&link->lock);
    if (frame->kind == FRAME_FULL)
        map_put(&link->full_targets, target_key(&frame->target), link);
    else
        map_remove(&link->full_targets, target_key(&frame->target));
    pthread_mutex_unlock(&link->lock);
}

void limit_check(struct link *link, const struct target *target, uint32_t receiver)
{
    if (!route_is_full(receiver) || map_get(&link->full_receivers, target_key(target)))
        return;
    struct full_receiver *full = must_alloc(sizeof *full);
    *full = (struct full_receiver){target_copy(target), receiver};
    map_put(&link->full_receivers, target_key(target), full);
    send_frame(link, &(struct frame){.kind = FRAME_FULL, .target = *target});
    write_now(link);
    link_schedule(link, link->heard_ns + RECHECK_NS);
}

static void free_receiver(struct full_receiver *full)
{
    target_free(&full->target);
    free(full);
}

uint64_t limit_tick(struct link *link, uint64_t now_ns)
{
    if (link->full_receivers.count == 0)
        return NEVER;
    struct map still_full = {0};
    MAP_EACH (entry, &link->full_receivers) {
        struct full_receiver *full = entry->value;
        if (route_is_full(full->handle)) {
            map_put(&still_full, entry->id, full);
        } else {
            send_frame(link, &(struct frame){.kind = FRAME_ROOM, .target = full->target});
            free_receiver(full);
        }
    }
    map_free(&link->full_receivers);
    link->full_receivers = still_full;
    return next_beat(now_ns, RECHECK_NS);
}

void limit_clear(struct link *link)
{
    MAP_EACH (entry, &link->full_receivers)
        free_receiver(entry->value);
    map_free(&link->full_receivers);
    pthread_mutex_lock(&link->lock);
    map_free(&link->full_targets);
    pthread_mutex_unlock(&link->lock);
}
