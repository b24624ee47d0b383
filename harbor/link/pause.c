/* Backpressure on a link. A link is always read, so a crowded receiver is reported to the peer,
 * which holds the senders to that one service. The link's own backlog holds senders too, but
 * only for messages of about their own size, so that a much larger one stops no other pair. */
#include "harbor/link/state.h"

/* A receiver on this node that the peer has been told to spare. */
struct crowd {
    struct pressure_listener listener;
    struct link *link;
    struct target target;
    bool reported;
};

static size_t crowded_bytes(int lane)
{
    return (size_t)(lane == LANE_SMALL ? 1 : 4) << 20;
}

static size_t backlog_of(const struct link *link, int lane)
{
    return link->waiting_bytes + link->outbox.backlog[lane];
}

/* The lane whose valve a sender should wait at, or -1. Small messages that are acknowledged may
 * still pile up at the peer, behind a large one of their own pair. */
static inline int crowded_lane(const struct link *link, const struct envelope *envelope,
                               size_t size)
{
    int lane = lane_of(size);
    if (UNLIKELY(backlog_of(link, lane) >= crowded_bytes(lane)))
        return lane;
    if (UNLIKELY(link->outbox.pairs.count > 0) &&
        outbox_trailing(&link->outbox, envelope, &lane) >= crowded_bytes(LANE_SMALL))
        return lane;
    return -1;
}

static inline struct valve *peers_valve(const struct link *link, const struct envelope *envelope)
{
    if (LIKELY(link->pauses.count == 0) || link->silent)
        return NULL;
    return map_get(&link->pauses, target_key(&envelope->to));
}

/* One that is returned will be opened, by progress or by the lack of it. */
static inline struct valve *own_valve(struct link *link, const struct envelope *envelope,
                                      size_t size)
{
    int lane = crowded_lane(link, envelope, size);
    if (LIKELY(lane < 0) || link->stalled)
        return NULL;
    if (link->holding_since_ns == 0) {
        link->holding_since_ns = link->host->now_ns(link->host);
        link_wake(link);
    }
    return &link->valves[lane];
}

bool pause_hold(struct link *link, struct service *sender, const struct envelope *envelope,
                size_t size)
{
    struct valve *valve = peers_valve(link, envelope);
    if (valve && valve_hold(valve, sender))
        return true;
    valve = own_valve(link, envelope, size);
    return valve && valve_hold(valve, sender);
}

const struct valve *pause_find_valve(struct link *link, const struct envelope *envelope,
                                     size_t size)
{
    const struct valve *valve = peers_valve(link, envelope);
    return valve ? valve : own_valve(link, envelope, size);
}

void pause_open_valves(struct link *link)
{
    if (link->holding_since_ns == 0)
        return;
    link->holding_since_ns = 0;
    for (int lane = 0; lane < LANES; lane++)
        valve_open(&link->valves[lane]);
}

void pause_note_progress(struct link *link, uint64_t now_ns)
{
    link->stalled = false;
    if (link->holding_since_ns == 0)
        return;
    link->holding_since_ns = 0;
    for (int lane = 0; lane < LANES; lane++) {
        if (backlog_of(link, lane) <= crowded_bytes(lane) / 2)
            valve_open(&link->valves[lane]);
        else
            link->holding_since_ns = now_ns;
    }
}

static void open_pauses(struct link *link)
{
    MAP_EACH (entry, &link->pauses)
        valve_open(entry->value);
}

uint64_t pause_tick(struct link *link, uint64_t now_ns)
{
    uint64_t silent_at_ns = NEVER, stalled_at_ns = NEVER;
    if (link_is_up(link) && !link->carrier && !link->silent)
        silent_at_ns = link->heard_ns + link->heartbeat_ns + STALL_NS;
    pthread_mutex_lock(&link->lock);
    if (link->holding_since_ns != 0)
        stalled_at_ns = link->holding_since_ns + STALL_NS;
    if (now_ns >= stalled_at_ns) {
        stalled_at_ns = NEVER;
        link->stalled = true;
        pause_open_valves(link);
    }
    if (now_ns >= silent_at_ns) {
        silent_at_ns = NEVER;
        link->silent = true;
        open_pauses(link);
    }
    pthread_mutex_unlock(&link->lock);
    return MIN_OF(silent_at_ns, stalled_at_ns);
}

void pause_obey(struct link *link, const struct frame *frame)
{
    uint64_t key = target_key(&frame->target);
    pthread_mutex_lock(&link->lock);
    struct valve *valve = map_get(&link->pauses, key);
    if (frame->kind == FRAME_PAUSE) {
        if (!valve) {
            valve = must_alloc(sizeof *valve);
            valve_init(valve);
            map_put(&link->pauses, key, valve);
        }
        valve_set_path(valve, &frame->path);
    } else if (valve) {
        valve_open(valve);
        free(map_remove(&link->pauses, key));
    }
    pthread_mutex_unlock(&link->lock);
}

static void free_crowd(struct crowd *crowd)
{
    target_free(&crowd->target);
    free(crowd);
}

static void on_crowd_changed(struct pressure_listener *listener, const struct pressure_path *path)
{
    struct crowd *crowd = CONTAINER_OF(listener, struct crowd, listener);
    struct link *link = crowd->link;
    struct frame frame = {.kind = path ? FRAME_PAUSE : FRAME_RESUME, .target = crowd->target};
    if (path) {
        frame.path = *path;
        crowd->reported = true;
    }
    /* The workers have their hands full, so this does not wait for one. */
    if (crowd->reported) {
        send_frame(link, &frame);
        write_now(link);
    }
    if (!path)
        free_crowd(map_remove(&link->crowds, target_key(&crowd->target)));
}

void pause_report(struct link *link, const struct target *target, uint32_t receiver)
{
    uint64_t key = target_key(target);
    if (map_get(&link->crowds, key))
        return;
    struct crowd *crowd = must_alloc(sizeof *crowd);
    *crowd = (struct crowd){
        .listener.changed = on_crowd_changed, .link = link, .target = target_copy(target)};
    map_put(&link->crowds, key, crowd);
    pressure_listen(receiver, &crowd->listener);
}

void pause_clear(struct link *link)
{
    MAP_EACH (entry, &link->crowds) {
        struct crowd *crowd = entry->value;
        pressure_unlisten(&crowd->listener);
        free_crowd(crowd);
    }
    map_free(&link->crowds);
    pthread_mutex_lock(&link->lock);
    open_pauses(link);
    MAP_EACH (entry, &link->pauses)
        free(entry->value);
    map_free(&link->pauses);
    pthread_mutex_unlock(&link->lock);
}
