/* Messages for a link that has no session yet. */
#include "harbor/link/state.h"

#include <stdio.h>

#define LOG_AFTER_NS (5 * NS_PER_S)

struct waiter {
    struct list link;
    struct envelope envelope;
    struct message *message;
};

static struct waiter *waiter_at(struct list *item)
{
    return CONTAINER_OF(item, struct waiter, link);
}

static size_t weight_of(const struct waiter *waiter)
{
    return sizeof *waiter + sizeof(struct message) + waiter->message->size +
           waiter->envelope.to.name.size;
}

static void free_waiter(struct waiter *waiter)
{
    target_free(&waiter->envelope.to);
    free(waiter);
}

NEVER_INLINE void waiting_add(struct link *link, const struct envelope *envelope,
                              struct message *message)
{
    struct waiter *waiter = must_alloc(sizeof *waiter);
    *waiter = (struct waiter){.envelope = *envelope, .message = message};
    waiter->envelope.to = target_copy(&envelope->to);
    list_append(&link->waiting, &waiter->link);
    link->waiting_bytes += weight_of(waiter);
    if (envelope->type & ENVELOPE_CALL)
        map_put(&link->waiting_calls, call_key(envelope->source, envelope->session), waiter);
    if (link->waiting_since_ns == 0) {
        link->waiting_since_ns = link->host->now_ns(link->host);
        link_wake(link);
    }
}

/* Under `lock`. */
static void take_all(struct link *link, struct list *taken)
{
    /* The new head takes the place of the old one. */
    list_append(&link->waiting, taken);
    list_remove(&link->waiting);
    map_free(&link->waiting_calls);
    link->waiting_bytes = 0;
    link->waiting_since_ns = 0;
}

static void lock_and_take_all(struct link *link, struct list *taken)
{
    pthread_mutex_lock(&link->lock);
    take_all(link, taken);
    link->stalled = false;
    pause_open_valves(link);
    pthread_mutex_unlock(&link->lock);
}

void waiting_release(struct link *link)
{
    struct list taken;
    take_all(link, &taken);
    LIST_EACH (item, &taken) {
        send_queue(link, &waiter_at(item)->envelope, waiter_at(item)->message);
        free_waiter(waiter_at(item));
    }
}

void waiting_hand_over(struct link *from, struct link *to)
{
    struct list taken;
    lock_and_take_all(from, &taken);
    LIST_EACH (item, &taken) {
        send_accepted(to, &waiter_at(item)->envelope, waiter_at(item)->message);
        free_waiter(waiter_at(item));
    }
}

void link_take_waiting(struct link *link,
                       void (*take)(const struct address *to, struct message *message))
{
    struct list taken;
    lock_and_take_all(link, &taken);
    LIST_EACH (item, &taken) {
        const struct target *to = &waiter_at(item)->envelope.to;
        take(&(struct address){.handle = to->handle,
                               .name = to->name.bytes,
                               .name_size = to->name.size},
             waiter_at(item)->message);
        free_waiter(waiter_at(item));
    }
}

uint64_t waiting_fail(struct link *link)
{
    struct list taken;
    lock_and_take_all(link, &taken);
    uint64_t sends = 0;
    bool any_reply = false;
    LIST_EACH (item, &taken) {
        struct waiter *waiter = waiter_at(item);
        const struct envelope *envelope = &waiter->envelope;
        if (envelope->type & ENVELOPE_CALL)
            failure_end_call(link, link->cause,
                             &(struct failed_call){envelope->source, envelope->session});
        else if (envelope_is_reply(envelope))
            any_reply = true;
        else
            sends++;
        message_free(waiter->message);
        free_waiter(waiter);
    }
    if (any_reply) {
        pthread_mutex_lock(&link->lock);
        link->replies_lost_to = ANYONE;
        pthread_mutex_unlock(&link->lock);
    }
    return sends;
}

bool link_forget(struct link_group *group, struct link *link, uint32_t caller, int32_t session)
{
    uint64_t key = call_key(caller, session);
    bool was_waiting = false;
    if (link) {
        pthread_mutex_lock(&link->lock);
        struct waiter *waiter = map_remove(&link->waiting_calls, key);
        was_waiting = waiter != NULL;
        if (waiter) {
            list_remove(&waiter->link);
            link->waiting_bytes -= weight_of(waiter);
            message_free(waiter->message);
            free_waiter(waiter);
        }
        pthread_mutex_unlock(&link->lock);
    }
    calls_remove(&group->calls, key);
    return was_waiting;
}

static void give_up(struct link *link)
{
    char cause[CAUSE_CAPACITY];
    if (link->dial_failure)
        snprintf(cause, sizeof cause, "%s", link->dial_failure);
    else
        snprintf(cause, sizeof cause, "no answer from %s", link->address ? link->address : "it");
    session_end(link, cause, NULL);
}

uint64_t waiting_tick(struct link *link, uint64_t now_ns)
{
    if (now_ns >= link->wait_until_ns) {
        give_up(link);
        return NEVER;
    }
    if (link->wait_until_ns != NEVER)
        return link->wait_until_ns;

    pthread_mutex_lock(&link->lock);
    uint64_t since_ns = link->waiting_since_ns;
    uint64_t due_ns = since_ns == 0 || since_ns == NEVER ? NEVER : since_ns + LOG_AFTER_NS;
    bool is_due = now_ns >= due_ns, any = link->waiting_bytes > 0;
    if (is_due)
        link->waiting_since_ns = any ? NEVER : 0;
    pthread_mutex_unlock(&link->lock);
    if (is_due && any)
        hub_log(link->group->hub, LOG_LEVEL_WARNING,
                "messages have been waiting for 5 s for %s, which %s", link->label,
                group_is_mesh(link->group) ? "has never joined the mesh" : "has not been reached");
    return is_due ? NEVER : due_ns;
}
