/* The hub, its groups, the lives of its links, and its one timer. */
#include "harbor/link/state.h"

#include <stdarg.h>
#include <stdio.h>

/* A tick that is this late finds the node itself stalled, with its peers' heartbeats unread. */
#define GRACE_NS (50 * NS_PER_MS)

static struct link *link_at(struct list *item)
{
    return CONTAINER_OF(item, struct link, in_hub);
}

struct link_hub *link_hub_new(struct link_host *host)
{
    struct link_hub *hub = must_zalloc(sizeof *hub);
    hub->host = host;
    hub->next_tick_ns = NEVER;
    list_init(&hub->awake);
    list_init(&hub->dormant);
    list_init(&hub->groups);
    list_init(&hub->guests);
    return hub;
}

void hub_log(struct link_hub *hub, enum log_level level, const char *format, ...)
{
    char line[2 * CAUSE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    hub->host->log(hub->host, level, format, line);
}

void copy_cause(char cause[CAUSE_CAPACITY], struct slice words)
{
    size_t size = MIN_OF(words.size, CAUSE_CAPACITY - 1);
    for (size_t i = 0; i < size; i++)
        cause[i] = (char)((uint8_t)words.bytes[i] < ' ' ? '?' : words.bytes[i]);
    cause[size] = '\0';
}

void hub_schedule(struct link_hub *hub, uint64_t when_ns)
{
    if (when_ns >= hub->next_tick_ns)
        return;
    hub->next_tick_ns = MAX_OF(when_ns, hub_now(hub));
    hub->host->tick_at(hub->host, when_ns);
}

static void file_under(struct list *list, struct link *link)
{
    list_remove(&link->in_hub);
    list_append(list, &link->in_hub);
    link->is_awake = list == &link->group->hub->awake;
}

void link_schedule(struct link *link, uint64_t when_ns)
{
    if (!link->is_awake)
        file_under(&link->group->hub->awake, link);
    hub_schedule(link->group->hub, when_ns);
}

/* The link may be gone as soon as it has been pushed. */
static void note(struct link *link)
{
    struct link_host *host = link->host;
    inbox_push(&link->group->hub->noted, &link->in_noted);
    host->tick_soon(host);
}

void link_wake(struct link *link)
{
    if (link->is_noted)
        return;
    link->is_noted = true;
    link_retain(link);
    note(link);
}

struct link_group *link_group_new(struct link_hub *hub, const char *purpose,
                                  const struct link_events *events, void *context)
{
    struct link_group *group = must_zalloc(sizeof *group);
    group->hub = hub;
    group->purpose = purpose;
    group->events = events;
    group->context = context;
    calls_init(&group->calls);
    list_append(&hub->groups, &group->in_hub);
    return group;
}

void link_group_introduce(struct link_group *group, uint32_t node, const void *data, size_t size)
{
    assert(size <= LINK_HELLO_DATA_MAX);
    group->node = node;
    group->introductions++;
    group->hello_data.size = 0;
    buffer_append(&group->hello_data, data, size);
}

bool link_hello_is_outdated(const struct link *link)
{
    return link->connection && link->connection->introductions != link->group->introductions;
}

void link_group_set_revision(struct link_group *group, uint64_t revision)
{
    atomic_store(&group->revision, revision);
}

int link_listen(struct link_group *group, const char *address, struct error *err)
{
    return group->hub->host->listen(group->hub->host, group, address, err);
}

struct link *link_open(struct link_group *group, const char *label, void *user)
{
    struct link *link = must_zalloc(sizeof *link);
    link->group = group;
    link->host = group->hub->host;
    link->label = must_strdup(label);
    link->user = user;
    link->references = 1;
    link->flush.run = write_task;
    link->wait_until_ns = link->ack_at_ns = NEVER;
    pthread_mutex_init(&link->write_lock, NULL);
    /* Senders hold it for much less time than it takes to go to sleep. */
    link->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    outbox_init(&link->outbox);
    list_init(&link->in_hub);
    list_init(&link->attempts);
    list_init(&link->waiting);
    list_init(&link->sharers);
    list_init(&link->in_sharers);
    for (int lane = 0; lane < LANES; lane++)
        valve_init(&link->valves[lane]);
    link_wake(link);
    return link;
}

void *link_user(const struct link *link)
{
    return link->user;
}

enum link_state link_state(const struct link *link)
{
    return atomic_load(&link->state);
}

const struct link_hello *link_peer(const struct link *link)
{
    if (!link_is_up(link))
        return NULL;
    return link->carrier ? &link->carrier->peer : &link->peer;
}

void link_retain(struct link *link)
{
    atomic_fetch_add_explicit(&link->references, 1, memory_order_relaxed);
}

static void free_link(struct link *link)
{
    list_remove(&link->in_hub);
    pthread_mutex_destroy(&link->write_lock);
    pthread_mutex_destroy(&link->lock);
    free(link->label);
    free(link->address);
    free(link->cause);
    free(link->dial_failure);
    free(link);
}

/* A link is freed in a tick, so that no event can free it under the code that reports it. */
void link_release(struct link *link)
{
    /* Each release is acquired by the last, which hands the link to the loop. */
    if (atomic_fetch_sub_explicit(&link->references, 1, memory_order_acq_rel) == 1)
        note(link);
}

static void attend_to_noted(struct link_hub *hub)
{
    for (struct inbox_item *item = inbox_take(&hub->noted), *next; item; item = next) {
        struct link *link = CONTAINER_OF(item, struct link, in_noted);
        next = item->next;
        if (link->references == 0) {
            free_link(link);
            continue;
        }
        pthread_mutex_lock(&link->lock);
        link->is_noted = false;
        pthread_mutex_unlock(&link->lock);
        file_under(&hub->awake, link);
        link_release(link);
    }
}

void link_fail(struct link *link, const char *cause)
{
    if (link->carrier)
        link = link->carrier;
    write_now(link);
    session_end(link, cause, cause);
}

void link_close(struct link *link, const char *cause)
{
    assert(!link->closed);
    link->closed = true;
    link_fail(link, cause);
    link_release(link);
}

void link_read_stats(struct link *link, struct link_stats *stats)
{
    pthread_mutex_lock(&link->lock);
    struct link *carrier = link->carrier;
    if (carrier)
        link_retain(carrier);
    *stats = link->stats;
    stats->state = link->state;
    stats->connected = link->connection != NULL;
    stats->backlog_bytes = link->waiting_bytes + outbox_backlog(&link->outbox);
    stats->messages_received = link->messages_received;
    pthread_mutex_unlock(&link->lock);
    if (!carrier)
        return;
    struct link_stats own = *stats;
    link_read_stats(carrier, stats);
    link_release(carrier);
    stats->undelivered += own.undelivered;
}

/* Heartbeats, acknowledgements that found nothing to ride on, and the peer's silence. */
static uint64_t tick_session(struct link *link, uint64_t now_ns)
{
    uint64_t timeout_ns = link->host->timeout_ns;
    uint64_t down_at_ns = MAX_OF(link->heard_ns + timeout_ns, link->group->hub->grace_until_ns);
    if (now_ns >= down_at_ns) {
        char cause[64];
        snprintf(cause, sizeof cause, "no answer for %g s", (double)timeout_ns / NS_PER_S);
        session_end(link, cause, "it has declared this node down");
        return NEVER;
    }
    bool beat = now_ns >= link->heartbeat_at_ns, ack = now_ns >= link->ack_at_ns;
    if (beat)
        link->heartbeat_at_ns = next_beat(now_ns, link->heartbeat_ns);
    if (ack)
        link->ack_at_ns = NEVER;
    if (beat || ack) {
        pthread_mutex_lock(&link->lock);
        link->heartbeat_wanted |= beat;
        link->ack_wanted |= link->acknowledged < link->received;
        if (beat)
            outbox_trim(&link->outbox);
        pthread_mutex_unlock(&link->lock);
        write_now(link);
    }
    return MIN_OF(down_at_ns, MIN_OF(link->heartbeat_at_ns, link->ack_at_ns));
}

static uint64_t tick_link(struct link *link, uint64_t now_ns)
{
    uint64_t session_ns = link_is_up(link) && !link->carrier ? tick_session(link, now_ns) : NEVER;
    uint64_t waiting_ns = link->state == LINK_WAITING ? waiting_tick(link, now_ns) : NEVER;
    uint64_t pause_ns = pause_tick(link, now_ns), dial_ns = dial_tick(link, now_ns);
    uint64_t limit_ns = limit_tick(link, now_ns), onward_ns = onward_tick(link, now_ns);
    uint64_t pressure_ns = MIN_OF(pause_ns, MIN_OF(limit_ns, onward_ns));
    return MIN_OF(MIN_OF(session_ns, waiting_ns), MIN_OF(pressure_ns, dial_ns));
}

void link_hub_tick(struct link_hub *hub)
{
    uint64_t now_ns = hub_now(hub);
    if (hub->grace_until_ns == 0 && now_ns - GRACE_NS > hub->next_tick_ns)
        hub->grace_until_ns = now_ns + GRACE_NS;
    else if (now_ns >= hub->grace_until_ns)
        hub->grace_until_ns = 0;
    hub->next_tick_ns = NEVER;
    attend_to_noted(hub);
    uint64_t next_ns = connection_expire_guests(hub, now_ns);
    /* An event may schedule any link, which is then awake again for the next tick. */
    struct list due;
    list_append(&hub->awake, &due);
    list_remove(&hub->awake);
    while (!list_is_empty(&due)) {
        struct link *link = link_at(due.next);
        file_under(&hub->dormant, link);
        uint64_t due_ns = link->closed ? NEVER : tick_link(link, now_ns);
        if (due_ns != NEVER)
            file_under(&hub->awake, link);
        next_ns = MIN_OF(next_ns, due_ns);
    }
    hub_schedule(hub, next_ns);
}

bool link_hub_is_flushed(struct link_hub *hub)
{
    bool flushed = true;
    LIST_EACH (item, &hub->awake) {
        struct link *link = link_at(item);
        /* A link that has only just been dialled gets its one chance. */
        bool hopeful = !list_is_empty(&link->attempts) && !link->dial_failure;
        pthread_mutex_lock(&link->lock);
        if (link_is_up(link) ? !link->silent : hopeful)
            flushed &= link->waiting_bytes + outbox_backlog(&link->outbox) == 0;
        pthread_mutex_unlock(&link->lock);
    }
    return flushed;
}

/* Leaves every link awake, so that a walk of that list meets all, and nothing moves under it. */
static void begin_to_stop(struct link_hub *hub)
{
    hub->stopped = true;
    attend_to_noted(hub);
    while (!list_is_empty(&hub->dormant))
        file_under(&hub->awake, link_at(hub->dormant.next));
    connection_expire_guests(hub, NEVER);
}

void link_hub_stop(struct link_hub *hub)
{
    begin_to_stop(hub);
    LIST_EACH (item, &hub->awake) {
        if (link_at(item)->closed)
            continue;
        write_now(link_at(item));
        session_end(link_at(item), "this node is stopping", "it has stopped");
    }
}

void link_hub_free(struct link_hub *hub)
{
    begin_to_stop(hub);
    LIST_EACH (item, &hub->awake)
        link_at(item)->closed = true;
    LIST_EACH (item, &hub->awake)
        session_end(link_at(item), "this node is gone", NULL);
    attend_to_noted(hub);
    LIST_EACH (item, &hub->awake)
        free_link(link_at(item));
    LIST_EACH (item, &hub->groups) {
        struct link_group *group = CONTAINER_OF(item, struct link_group, in_hub);
        calls_destroy(&group->calls);
        buffer_free(&group->hello_data);
        map_free(&group->bound);
        free(group);
    }
    free(hub);
}
