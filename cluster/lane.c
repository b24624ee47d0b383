#include "cluster/lane.h"

#include "cluster/identity.h"
#include "node/log/log.h"
#include "node/sched/loop.h"
#include "node/service/pressure.h"

#include <pthread.h>

/* Above the first a sender is paused. One that cannot stop is refused at the second. */
#define HELD_BYTES_CROWDED ((size_t)256 << 10)
#define HELD_BYTES_LIMIT ((size_t)256 << 20)

struct held {
    struct list link;
    struct lane *lane;
    struct message *message;
    struct address to;
    char name[];
};

/* Lasts while its source waits on one lane and uses others. Only the loop removes from it. */
struct queue {
    struct list link;
    struct list held;
    uint32_t source;
    size_t bytes;
    struct valve valve;
    struct map barred, cleared; /* the loop's verdicts so far: sets of lanes */
    bool is_due;                /* for a review, and until that ends it holds everything */
    bool pauses;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list blocking_lanes = LIST_INITIALIZER(blocking_lanes);
static struct list queues = LIST_INITIALIZER(queues);
static struct map queues_by_source;
static bool review_is_posted;
static _Thread_local const struct queue *reviewed; /* by this thread, now */
/* Whether either list has an item. Stores release the transmissions that went before. */
static atomic_bool any_doubt;

static void publish_doubt(void)
{
    atomic_store(&any_doubt, !list_is_empty(&blocking_lanes) || !list_is_empty(&queues));
}

static void relink(struct lane *lane)
{
    list_remove(&lane->blocking);
    if (lane->state != LANE_SETTLED && lane->waiting.count > 0)
        list_append(&blocking_lanes, &lane->blocking);
    publish_doubt();
}

/* The least settled of the lanes, other than `but`, on which the source waits. */
static enum lane_state wait_of(uint32_t source, const struct lane *but)
{
    enum lane_state state = LANE_SETTLED;
    LIST_EACH (link, &blocking_lanes) {
        const struct lane *lane = CONTAINER_OF(link, struct lane, blocking);
        if (lane != but && map_get(&lane->waiting, source))
            state = MAX_OF(state, lane->state);
    }
    return state;
}

static bool has(const struct map *lanes, const struct lane *lane)
{
    return map_get(lanes, (uintptr_t)lane) != NULL;
}

static size_t weight_of(const struct held *held)
{
    return sizeof *held + sizeof *held->message + held->message->size;
}

static struct queue *open_queue(uint32_t source)
{
    struct queue *queue = must_zalloc(sizeof *queue);
    queue->source = source;
    list_init(&queue->held);
    valve_init(&queue->valve);
    list_append(&queues, &queue->link);
    map_put(&queues_by_source, source, queue);
    publish_doubt();
    return queue;
}

static void close_queue(struct queue *queue)
{
    list_remove(&queue->link);
    map_remove(&queues_by_source, queue->source);
    publish_doubt();
    map_free(&queue->barred);
    map_free(&queue->cleared);
    free(queue);
}

/* ---- The review, on the loop and under the lock */

static bool could_overtake(const struct queue *queue, const struct lane *lane)
{
    LIST_EACH (link, &blocking_lanes) {
        const struct lane *other = CONTAINER_OF(link, struct lane, blocking);
        if (other != lane && map_get(&other->waiting, queue->source) && lanes_may_meet(other, lane))
            return true;
    }
    MAP_EACH (entry, &queue->barred) {
        if (lanes_may_meet(entry->value, lane))
            return true;
    }
    return false;
}

static bool is_barred(struct queue *queue, struct lane *lane)
{
    if (has(&queue->barred, lane) || has(&queue->cleared, lane))
        return has(&queue->barred, lane);
    bool barred = could_overtake(queue, lane);
    if (barred)
        map_free(&queue->cleared);
    map_put(barred ? &queue->barred : &queue->cleared, (uintptr_t)lane, lane);
    return barred;
}

void lane_report_late(const struct message *header, enum send_result result)
{
    if (result == SEND_OK || result == SEND_CROWDED)
        return;
    if (header->flags & MESSAGE_CALL)
        route_fail(0, header->source, header->session, "%s", route_refusal(result));
    else
        log_warning(NULL, "dropped a cluster message from :%08x: %s", header->source,
                    route_refusal(result));
}

/* Drops the lock meanwhile. */
static void transmit_held(struct queue *queue, struct held *held)
{
    queue->bytes -= weight_of(held);
    pthread_mutex_unlock(&lock);
    struct message header = *held->message;
    lane_report_late(&header, held->lane->transmit(held->lane, NULL, &held->to, held->message));
    free(held);
    pthread_mutex_lock(&lock);
}

static void review_queue(struct queue *queue)
{
    reviewed = queue;
    for (struct list *kept = &queue->held; kept->next != &queue->held;) {
        if (is_barred(queue, CONTAINER_OF(kept->next, struct held, link)->lane))
            kept = kept->next;
        else
            transmit_held(queue, CONTAINER_OF(list_shift(kept), struct held, link));
    }
    reviewed = NULL;
    enum lane_state wait = wait_of(queue->source, NULL);
    queue->is_due = false;
    queue->pauses = wait == LANE_PROBING;
    valve_open(&queue->valve);
    if (wait == LANE_SETTLED && list_is_empty(&queue->held))
        close_queue(queue);
}

static void review(struct loop_job *job)
{
    pthread_mutex_lock(&lock);
    review_is_posted = false;
    LIST_EACH (link, &queues) {
        struct queue *queue = CONTAINER_OF(link, struct queue, link);
        if (queue->is_due)
            review_queue(queue);
    }
    pthread_mutex_unlock(&lock);
}

static void request_review(struct queue *queue)
{
    static struct loop_job job = {.run = review};
    if (!review_is_posted)
        loop_post(&job);
    review_is_posted = queue->is_due = queue->pauses = true;
}

/* ---- Senders */

static enum send_result hold(struct queue *queue, struct lane *lane, struct service *sender,
                             const struct address *to, struct message *message)
{
    bool is_reply = message_is_reply(message);
    if (queue->bytes > HELD_BYTES_LIMIT && !is_reply) {
        message_free(message);
        return SEND_FULL;
    }
    struct held *held = must_alloc(sizeof *held + (to->name ? to->name_size + 1 : 0));
    *held = (struct held){.lane = lane, .message = message, .to = *to};
    if (to->name)
        held->to.name = memcpy(held->name, to->name, to->name_size + 1);
    list_append(&queue->held, &held->link);
    queue->bytes += weight_of(held);
    if (!queue->is_due && !has(&queue->barred, lane))
        request_review(queue);
    bool paused =
        queue->pauses && queue->bytes > HELD_BYTES_CROWDED && valve_hold(&queue->valve, sender);
    return paused ? SEND_CROWDED : SEND_OK;
}

/* A message that a review transmits comes back here if it meets a proxy on this node. */
static bool must_hold(struct queue *queue, struct lane *lane)
{
    if (queue == reviewed)
        return is_barred(queue, lane);
    return queue->is_due || !has(&queue->cleared, lane);
}

void lane_init(struct lane *lane, lane_transmit *transmit, struct cluster_node *node,
               struct peer *caller)
{
    /* A name's first message can come before its first dial. */
    *lane = (struct lane){transmit, node, caller, node ? LANE_PROBING : LANE_SETTLED};
    list_init(&lane->blocking);
}

enum send_result lane_send(struct lane *lane, struct service *sender, const struct address *to,
                           struct message *message)
{
    if (UNLIKELY(atomic_load(&any_doubt))) {
        pthread_mutex_lock(&lock);
        struct queue *queue = map_get(&queues_by_source, message->source);
        if (!queue && wait_of(message->source, lane) != LANE_SETTLED)
            queue = open_queue(message->source);
        bool must_wait = queue && must_hold(queue, lane);
        enum send_result result = must_wait ? hold(queue, lane, sender, to, message) : SEND_OK;
        pthread_mutex_unlock(&lock);
        if (must_wait)
            return result;
    }
    return lane->transmit(lane, sender, to, message);
}

void lane_note_waiting(struct lane *lane, uint32_t source)
{
    pthread_mutex_lock(&lock);
    if (!map_put(&lane->waiting, source, lane)) {
        relink(lane);
        struct queue *queue = map_get(&queues_by_source, source);
        if (queue)
            map_free(&queue->cleared);
    }
    pthread_mutex_unlock(&lock);
}

void lane_forget_waiting(struct lane *lane)
{
    pthread_mutex_lock(&lock);
    map_free(&lane->waiting);
    relink(lane);
    pthread_mutex_unlock(&lock);
    lanes_reconsider();
}

/* ---- News */

void lanes_reconsider(void)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &queues) {
        struct queue *queue = CONTAINER_OF(link, struct queue, link);
        map_free(&queue->barred);
        map_free(&queue->cleared);
        request_review(queue);
    }
    pthread_mutex_unlock(&lock);
}

void lane_set_state(struct lane *lane, enum lane_state state)
{
    pthread_mutex_lock(&lock);
    lane->state = state;
    relink(lane);
    pthread_mutex_unlock(&lock);
    lanes_reconsider();
}

bool lanes_are_busy(void)
{
    bool busy = false;
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &blocking_lanes)
        busy |= CONTAINER_OF(link, struct lane, blocking)->state == LANE_PROBING;
    LIST_EACH (link, &queues)
        busy |= CONTAINER_OF(link, struct queue, link)->is_due;
    pthread_mutex_unlock(&lock);
    return busy;
}

static void drop_replies(struct queue *queue, const struct lane *lane)
{
    LIST_EACH (link, &queue->held) {
        struct held *held = CONTAINER_OF(link, struct held, link);
        if (held->lane != lane)
            continue;
        list_remove(link);
        queue->bytes -= weight_of(held);
        message_free(held->message);
        free(held);
    }
}

void lane_close(struct lane *lane)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &queues)
        drop_replies(CONTAINER_OF(link, struct queue, link), lane);
    pthread_mutex_unlock(&lock);
    lanes_reconsider();
}
