/* One lock covers all valves, pauses and crowds. No message takes it unless its receiver is
 * crowded. */
#include "node/service/pressure.h"

#include "node/base/clock.h"
#include "node/base/map.h"
#include "node/log/log.h"
#include "node/node.h"
#include "node/sched/loop.h"
#include "node/service/lifecycle.h"

#include <pthread.h>

enum {
    CROWDED_MESSAGES = 8192,
    CROWDED_BYTES = 8 << 20,
    REVIEW_MS = 50,
    STALL_NS = 1000 * NS_PER_MS,
};

struct pause {
    struct list link; /* in its valve */
    struct valve *valve;
    struct service *service;
};

/* A crowded mailbox. */
struct crowd {
    struct list link;
    struct valve valve;
    struct list listeners;
    struct service *receiver;
    uint64_t messages_seen, progress_ns;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map pauses_by_handle, crowds_by_handle;
static struct list crowds = LIST_INITIALIZER(crowds);
/* Listeners whose last call is due. */
static struct list released = LIST_INITIALIZER(released);
static bool review_is_posted;

static void post_review(void);

static uint64_t id_of(uint32_t handle)
{
    return node_incarnation() ^ handle * UINT64_C(0x9e3779b97f4a7c15);
}

static uint32_t key_of(const struct service *service)
{
    return service_handle(service) & HANDLE_COUNTER_MASK;
}

/* The valve at which the receiver behind `valve` is itself held, if it is. */
static const struct valve *valve_behind(const struct valve *valve)
{
    const struct pause *pause =
        valve->receiver ? map_get(&pauses_by_handle, valve->receiver) : NULL;
    return pause ? pause->valve : NULL;
}

static bool leads_to(const struct valve *valve, uint32_t key)
{
    for (; valve; valve = valve_behind(valve)) {
        if (valve->receiver == key)
            return true;
        for (uint32_t i = 0; i < valve->path.length; i++) {
            if (valve->path.ids[i] == id_of(key))
                return true;
        }
    }
    return false;
}

static struct pressure_path path_through(const struct valve *valve)
{
    struct pressure_path path = {0};
    for (; valve && path.length < PRESSURE_PATH_MAX; valve = valve_behind(valve)) {
        if (valve->receiver)
            path.ids[path.length++] = id_of(valve->receiver);
        for (uint32_t i = 0; i < valve->path.length && path.length < PRESSURE_PATH_MAX; i++)
            path.ids[path.length++] = valve->path.ids[i];
    }
    return path;
}

static bool hold(struct valve *valve, struct service *sender)
{
    if (service_is(sender, SERVICE_PAUSED))
        return true;
    if (service_is(sender, SERVICE_ENDED) || leads_to(valve, key_of(sender)))
        return false;
    struct pause *pause = must_alloc(sizeof *pause);
    *pause = (struct pause){.valve = valve, .service = sender};
    list_append(&valve->held, &pause->link);
    map_put(&pauses_by_handle, key_of(sender), pause);
    sender->state |= SERVICE_PAUSED;
    return true;
}

/* The service cannot be freed meanwhile, for pressure_forget() needs the lock. */
static void let_go(struct pause *pause)
{
    struct service *service = pause->service;
    map_remove(&pauses_by_handle, key_of(service));
    list_remove(&pause->link);
    free(pause);
    if (atomic_fetch_and(&service->state, ~(SERVICE_PAUSED | SERVICE_PARKED)) & SERVICE_PARKED)
        turn_wake(service);
}

static void let_all_go(struct valve *valve)
{
    LIST_EACH (link, &valve->held)
        let_go(CONTAINER_OF(link, struct pause, link));
}

bool pressure_park(struct service *service)
{
    uint32_t state = service->state;
    while (state & SERVICE_PAUSED) {
        if (atomic_compare_exchange_weak(&service->state, &state, state | SERVICE_PARKED))
            return true;
    }
    return false;
}

void valve_init(struct valve *valve)
{
    *valve = (struct valve){0};
    list_init(&valve->held);
}

NEVER_INLINE bool valve_hold(struct valve *valve, struct service *sender)
{
    if (!sender || service_is(sender, SERVICE_PAUSED))
        return sender != NULL;
    pthread_mutex_lock(&lock);
    bool held = hold(valve, sender);
    pthread_mutex_unlock(&lock);
    return held;
}

void valve_set_path(struct valve *valve, const struct pressure_path *path)
{
    pthread_mutex_lock(&lock);
    valve->path = *path;
    LIST_EACH (link, &valve->held) {
        struct pause *pause = CONTAINER_OF(link, struct pause, link);
        if (leads_to(valve, key_of(pause->service)))
            let_go(pause);
    }
    pthread_mutex_unlock(&lock);
}

void valve_open(struct valve *valve)
{
    pthread_mutex_lock(&lock);
    let_all_go(valve);
    pthread_mutex_unlock(&lock);
}

/* ---- Crowded mailboxes */

/* Whether the load is over the given fraction of a crowd. One message alone never is. */
static bool is_loaded(const struct service *receiver, unsigned divisor)
{
    uint64_t load = mailbox_load(&receiver->mailbox);
    return mailbox_load_count(load) > CROWDED_MESSAGES / divisor ||
           (mailbox_load_bytes(load) > CROWDED_BYTES / divisor && mailbox_load_count(load) > 1);
}

static struct crowd *gather(struct service *receiver)
{
    struct crowd *crowd = map_get(&crowds_by_handle, key_of(receiver));
    if (crowd)
        return crowd;
    crowd = must_alloc(sizeof *crowd);
    *crowd = (struct crowd){.receiver = receiver,
                            .progress_ns = clock_now_ns(),
                            .messages_seen = RELAXED_LOAD(&receiver->stats.messages)};
    valve_init(&crowd->valve);
    crowd->valve.receiver = key_of(receiver);
    list_init(&crowd->listeners);
    if (list_is_empty(&crowds))
        post_review();
    list_append(&crowds, &crowd->link);
    map_put(&crowds_by_handle, key_of(receiver), crowd);
    receiver->state |= SERVICE_CROWDED;
    return crowd;
}

static void disperse(struct service *receiver)
{
    struct crowd *crowd = map_remove(&crowds_by_handle, key_of(receiver));
    if (!crowd)
        return;
    receiver->state &= ~SERVICE_CROWDED;
    let_all_go(&crowd->valve);
    for (struct list *listener; (listener = list_shift(&crowd->listeners));) {
        list_append(&released, listener);
        post_review();
    }
    list_remove(&crowd->link);
    free(crowd);
}

static _Thread_local struct pressure_culprit *current_culprit;

void pressure_set_culprit(struct pressure_culprit *culprit)
{
    current_culprit = culprit;
}

static bool blame_culprit(const struct service *receiver, const struct service *sender)
{
    uint64_t load = mailbox_load(&receiver->mailbox);
    if (!sender || !current_culprit || current_culprit->sender != sender || sender == receiver ||
        mailbox_load_count(load) > (size_t)16 * CROWDED_MESSAGES ||
        mailbox_load_bytes(load) > (size_t)2 * CROWDED_BYTES)
        return false;
    current_culprit->receiver = service_handle(receiver);
    return true;
}

NEVER_INLINE enum send_result pressure_after_send(struct service *receiver, struct service *sender)
{
    if (service_is(receiver, SERVICE_STALLED))
        return SEND_OK;
    bool is_overfull = is_loaded(receiver, 1);
    if (is_overfull && !service_is(receiver, SERVICE_OVERFULL))
        receiver->state |= SERVICE_OVERFULL;
    if (!is_overfull && service_is(receiver, SERVICE_OVERFULL))
        receiver->state &= ~SERVICE_OVERFULL;
    if (!is_overfull)
        return SEND_OK;
    bool is_excused = blame_culprit(receiver, sender);
    if (service_is(receiver, SERVICE_CROWDED) && (sender == receiver || is_excused))
        return SEND_OK;
    if (service_is(receiver, SERVICE_CROWDED) && (!sender || service_is(sender, SERVICE_PAUSED)))
        return SEND_CROWDED;
    pthread_mutex_lock(&lock);
    struct crowd *crowd = gather(receiver);
    bool held = !is_excused && (!sender || hold(&crowd->valve, sender));
    pthread_mutex_unlock(&lock);
    /* If the receiver emptied its mailbox before it could see the flag, nothing else would. */
    if (!is_loaded(receiver, 2))
        pressure_note_progress(receiver);
    return held ? SEND_CROWDED : SEND_OK;
}

NEVER_INLINE void pressure_note_progress(struct service *receiver)
{
    if (service_is(receiver, SERVICE_STALLED))
        receiver->state &= ~SERVICE_STALLED;
    if (!service_is(receiver, SERVICE_CROWDED))
        return;
    /* Not for each message, since the load is on the cache line that senders write. */
    if (receiver == service_current() && receiver->mailbox.taken &&
        RELAXED_LOAD(&receiver->stats.messages) % 128 != 0)
        return;
    if (!is_loaded(receiver, 2)) {
        pthread_mutex_lock(&lock);
        disperse(receiver);
        pthread_mutex_unlock(&lock);
    }
}

void pressure_forget(struct service *service)
{
    pthread_mutex_lock(&lock);
    struct pause *pause = map_get(&pauses_by_handle, key_of(service));
    if (pause)
        let_go(pause);
    disperse(service);
    pthread_mutex_unlock(&lock);
}

void pressure_listen(uint32_t receiver, struct pressure_listener *listener)
{
    listener->reported = 0;
    pthread_mutex_lock(&lock);
    struct crowd *crowd = map_get(&crowds_by_handle, receiver & HANDLE_COUNTER_MASK);
    list_append(crowd ? &crowd->listeners : &released, &listener->link);
    post_review();
    pthread_mutex_unlock(&lock);
}

void pressure_unlisten(struct pressure_listener *listener)
{
    pthread_mutex_lock(&lock);
    list_remove(&listener->link);
    pthread_mutex_unlock(&lock);
}

/* ---- The review, on the loop */

/* One that waits for another receiver is as alive as that one, which has a review of its own. */
static bool is_stalled(struct crowd *crowd, uint64_t now_ns)
{
    uint64_t messages = RELAXED_LOAD(&crowd->receiver->stats.messages);
    const struct valve *behind = valve_behind(&crowd->valve);
    if (messages != crowd->messages_seen || (behind && (behind->receiver || behind->path.length)))
        crowd->progress_ns = now_ns;
    crowd->messages_seen = messages;
    return now_ns - crowd->progress_ns >= STALL_NS;
}

static uint64_t digest_of(const struct pressure_path *path)
{
    uint64_t digest = 0;
    for (uint32_t i = 0; i < path->length; i++)
        digest = digest * 31 + path->ids[i];
    return digest | 1;
}

/* Finds one listener that has news, or gives NULL. A length of 0 means the last call. */
static struct pressure_listener *next_to_tell(struct pressure_path *path)
{
    struct list *first = list_shift(&released);
    path->length = 0;
    if (first)
        return CONTAINER_OF(first, struct pressure_listener, link);
    LIST_EACH (link, &crowds) {
        struct crowd *crowd = CONTAINER_OF(link, struct crowd, link);
        if (list_is_empty(&crowd->listeners))
            continue;
        *path = path_through(&crowd->valve);
        /* Those who have been told move to the front, so the last one tells for all. */
        struct pressure_listener *last =
            CONTAINER_OF(crowd->listeners.previous, struct pressure_listener, link);
        if (last->reported != digest_of(path)) {
            last->reported = digest_of(path);
            list_remove(&last->link);
            list_append(crowd->listeners.next, &last->link);
            return last;
        }
    }
    return NULL;
}

static void review(uv_timer_t *timer)
{
    /* Copied, so that the log is written outside the lock: it has a valve too. */
    uint32_t stalled = 0;
    uint64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &crowds) {
        struct crowd *crowd = CONTAINER_OF(link, struct crowd, link);
        struct service *receiver = crowd->receiver;
        if (!is_loaded(receiver, 1)) {
            disperse(receiver);
        } else if (is_stalled(crowd, now_ns) && !stalled) {
            stalled = service_handle(receiver);
            receiver->state |= SERVICE_STALLED;
            disperse(receiver);
        }
    }
    struct pressure_path path;
    for (struct pressure_listener *listener; (listener = next_to_tell(&path));) {
        pthread_mutex_unlock(&lock);
        listener->changed(listener, path.length ? &path : NULL);
        pthread_mutex_lock(&lock);
    }
    if (!list_is_empty(&crowds))
        uv_timer_start(timer, review, stalled ? 1 : REVIEW_MS, 0);
    pthread_mutex_unlock(&lock);

    const struct service *service = handle_pin(stalled);
    if (service) {
        log_warning(
            service,
            "has handled nothing for 1 s with %zu messages queued; senders no longer wait for it",
            mailbox_length(&service->mailbox));
        handle_unpin();
    }
}

static void start_review(struct loop_job *job)
{
    static uv_timer_t timer;
    if (!timer.loop)
        uv_timer_init(loop_uv(), &timer);
    pthread_mutex_lock(&lock);
    review_is_posted = false;
    pthread_mutex_unlock(&lock);
    review(&timer);
}

static void post_review(void)
{
    static struct loop_job job = {.run = start_review};
    if (!review_is_posted)
        loop_post(&job);
    review_is_posted = true;
}
