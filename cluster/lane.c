#include "cluster/lane.h"

#include "node/base/clock.h"
#include "node/log/log.h"
#include "node/service/pressure.h"

#include <pthread.h>
#include <uv.h>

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

/* What one source has said since it was first held. Only the loop removes from it. */
struct queue {
    struct list link;
    struct list held;
    uint32_t source;
    size_t bytes;
    struct valve valve;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list blocking_lanes = LIST_INITIALIZER(blocking_lanes);
static struct list queues = LIST_INITIALIZER(queues);
static struct map queues_by_source;
/* Whether either list has an item. Stores release the transmissions that went before. */
static atomic_bool any_doubt;

static void publish_doubt(void)
{
    atomic_store(&any_doubt, !list_is_empty(&blocking_lanes) || !list_is_empty(&queues));
}

static void relink(struct lane *lane)
{
    list_remove(&lane->blocking);
    if (lane->in_doubt && lane->waiting.count > 0)
        list_append(&blocking_lanes, &lane->blocking);
    publish_doubt();
}

static bool must_wait(uint32_t source, const struct lane *lane)
{
    LIST_EACH (link, &blocking_lanes) {
        const struct lane *other = CONTAINER_OF(link, struct lane, blocking);
        if (other != lane && map_get(&other->waiting, source))
            return true;
    }
    return false;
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
    valve_open(&queue->valve);
    free(queue);
}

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
    bool paused =
        queue->bytes > HELD_BYTES_CROWDED && !is_reply && valve_hold(&queue->valve, sender);
    return paused ? SEND_CROWDED : SEND_OK;
}

void lane_init(struct lane *lane, lane_transmit *transmit, bool in_doubt)
{
    *lane = (struct lane){.transmit = transmit, .in_doubt = in_doubt};
    list_init(&lane->blocking);
}

enum send_result lane_send(struct lane *lane, struct service *sender, const struct address *to,
                           struct message *message)
{
    if (UNLIKELY(atomic_load(&any_doubt))) {
        pthread_mutex_lock(&lock);
        struct queue *queue = map_get(&queues_by_source, message->source);
        if (!queue && must_wait(message->source, lane))
            queue = open_queue(message->source);
        enum send_result result = queue ? hold(queue, lane, sender, to, message) : SEND_OK;
        pthread_mutex_unlock(&lock);
        if (queue)
            return result;
    }
    return lane->transmit(lane, sender, to, message);
}

void lane_note_waiting(struct lane *lane, uint32_t source)
{
    pthread_mutex_lock(&lock);
    if (!map_put(&lane->waiting, source, lane))
        relink(lane);
    pthread_mutex_unlock(&lock);
}

void lane_forget_waiting(struct lane *lane)
{
    pthread_mutex_lock(&lock);
    map_free(&lane->waiting);
    relink(lane);
    pthread_mutex_unlock(&lock);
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

static void transmit_held(struct held *held)
{
    struct message header = *held->message;
    lane_report_late(&header, held->lane->transmit(held->lane, NULL, &held->to, held->message));
    free(held);
}

/* Under the lock, which it drops meanwhile. The queue stays open until its last message has been
 * transmitted, so that a new one cannot pass it. */
static void drain(struct queue *queue)
{
    for (struct list *first; (first = list_shift(&queue->held));) {
        struct held *held = CONTAINER_OF(first, struct held, link);
        if (must_wait(queue->source, held->lane)) {
            list_append(queue->held.next, first); /* back to the front */
            return;
        }
        queue->bytes -= weight_of(held);
        pthread_mutex_unlock(&lock);
        transmit_held(held);
        pthread_mutex_lock(&lock);
    }
    close_queue(queue);
}

void lane_set_doubt(struct lane *lane, bool in_doubt)
{
    pthread_mutex_lock(&lock);
    lane->in_doubt = in_doubt;
    relink(lane);
    LIST_EACH (link, &queues)
        drain(CONTAINER_OF(link, struct queue, link));
    pthread_mutex_unlock(&lock);
}

void lane_flush(uint64_t deadline_ns)
{
    while (atomic_load(&any_doubt) && clock_now_ns() < deadline_ns)
        uv_sleep(1);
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
}
