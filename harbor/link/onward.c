/* Backpressure for a request that crosses one link and goes straight into another, as through a
 * cluster proxy. No service on this node could be held for it. So the link that brought it watches
 * the next one, and tells its own peer what that would do to a sender here. On the loop. */
#include "harbor/link/state.h"

#define RECHECK_NS (2 * NS_PER_MS)
/* While the next link takes no more at all. */
#define FULL_RECHECK_NS (50 * NS_PER_MS)

struct onward {
    struct target target; /* as the peer spelt it */
    struct link *next;
    struct envelope envelope; /* of such a request in `next` */
    size_t size;
    /* What the peer was last told. */
    bool paused, full;
    struct pressure_path path;
};

_Thread_local struct delivery onward_delivery;

NEVER_INLINE void onward_check(struct link *next, const struct envelope *envelope, size_t size)
{
    struct link *link = onward_delivery.link;
    if (!link ||
        !(pause_find_valve(next, envelope, size) || limit_is_reached(next, &envelope->to)) ||
        map_get(&link->onward, target_key(onward_delivery.to)))
        return;
    struct onward *onward = must_alloc(sizeof *onward);
    *onward = (struct onward){target_copy(onward_delivery.to), next, *envelope, size};
    onward->envelope.to = target_copy(&envelope->to);
    link_retain(next);
    map_put(&link->onward, target_key(&onward->target), onward);
    link_schedule(link, 0);
}

void link_note_crowded(uint32_t receiver)
{
    if (!onward_delivery.link)
        return;
    pause_report(onward_delivery.link, onward_delivery.to, receiver);
    limit_check(onward_delivery.link, onward_delivery.to, receiver);
}

static void free_onward(struct onward *onward)
{
    link_release(onward->next);
    target_free(&onward->envelope.to);
    target_free(&onward->target);
    free(onward);
}

static bool is_same_path(const struct pressure_path *one, const struct pressure_path *other)
{
    return one->length == other->length &&
           memcmp(one->ids, other->ids, one->length * sizeof *one->ids) == 0;
}

static void review(struct link *link, struct onward *onward)
{
    struct link *next = onward->next;
    pthread_mutex_lock(&next->lock);
    const struct valve *valve = pause_find_valve(next, &onward->envelope, onward->size);
    bool paused = valve != NULL, full = limit_is_reached(next, &onward->envelope.to);
    struct frame frame = {.kind = paused ? FRAME_PAUSE : FRAME_RESUME, .target = onward->target};
    if (paused)
        frame.path = valve->path;
    pthread_mutex_unlock(&next->lock);

    if (paused != onward->paused || !is_same_path(&frame.path, &onward->path))
        send_frame(link, &frame);
    onward->paused = paused;
    onward->path = frame.path;
    frame.kind = full ? FRAME_FULL : FRAME_ROOM;
    if (full != onward->full)
        send_frame(link, &frame);
    onward->full = full;
}

uint64_t onward_tick(struct link *link, uint64_t now_ns)
{
    if (link->onward.count == 0)
        return NEVER;
    uint64_t due_ns = NEVER;
    struct map kept = {0};
    MAP_EACH (entry, &link->onward) {
        struct onward *onward = entry->value;
        review(link, onward);
        if (onward->paused || onward->full) {
            map_put(&kept, entry->id, onward);
            due_ns = MIN_OF(due_ns, now_ns + (onward->paused ? RECHECK_NS : FULL_RECHECK_NS));
        } else {
            free_onward(onward);
        }
    }
    map_free(&link->onward);
    link->onward = kept;
    write_now(link);
    return due_ns;
}

void onward_clear(struct link *link)
{
    MAP_EACH (entry, &link->onward)
        free_onward(entry->value);
    map_free(&link->onward);
}
