/* When a link dials, and what a failed dial means. On the loop.
 *
 * An attempt that gets no answer may be on a slow path or on a dead one. So it is left to run, and
 * others start beside it. The first that the peer answers ends the rest. */
#include "harbor/link/state.h"

#include <stdio.h>

/* After a failure. */
#define REDIAL_NS (100 * NS_PER_MS)
/* After an attempt that is still unanswered. */
#define OVERLAP_NS (200 * NS_PER_MS)
#define OVERLAP_BEAT_NS (50 * NS_PER_MS)
#define ATTEMPTS_MAX 4
/* Keeps a connection that breaks at once from being redialled in a tight loop. */
#define DIAL_GAP_NS (10 * NS_PER_MS)
#define TURN_NS (40 * NS_PER_MS)
#define TURN_WAIT_MAX_NS (3 * NS_PER_S)
#define RETRY_WAIT_NS (250 * NS_PER_MS)

static struct link_connection *attempt_at(struct list *item)
{
    return CONTAINER_OF(item, struct link_connection, in_queue);
}

/* A session that was dialled by the peer is redialled through a link that shares it. */
static const char *address_of(const struct link *link)
{
    if (link->address)
        return link->address;
    LIST_EACH (item, &link->sharers) {
        const struct link *sharer = CONTAINER_OF(item, struct link, in_sharers);
        if (sharer->address)
            return sharer->address;
    }
    return NULL;
}

bool dial_has_reached(const struct link *link, enum phase phase)
{
    LIST_EACH (item, &link->attempts) {
        if (attempt_at(item)->phase >= phase)
            return true;
    }
    return false;
}

void dial_cancel_attempts(struct link *link, const struct link_connection *but)
{
    LIST_EACH (item, &link->attempts) {
        if (attempt_at(item) != but)
            connection_close(attempt_at(item));
    }
}

static void dial_at(struct link *link, uint64_t when_ns)
{
    link->dial_at_ns = when_ns;
    link_schedule(link, when_ns);
}

void dial_soon(struct link *link)
{
    dial_at(link, link->dialled_ns ? link->dialled_ns + DIAL_GAP_NS : 0);
}

void dial_later(struct link *link)
{
    dial_cancel_attempts(link, NULL);
    dial_at(link, next_beat(hub_now(link->group->hub), REDIAL_NS));
}

void dial_failed(struct link_connection *attempt, enum link_refusal why, const char *cause)
{
    struct link *link = attempt->link;
    char words[CAUSE_CAPACITY];
    snprintf(words, sizeof words, "%s", cause);
    bool label_has_address = strstr(link->label, attempt->address) != NULL;
    if (why == LINK_STRANGER && (!link->dial_failure || strcmp(link->dial_failure, words) != 0))
        hub_log(link->group->hub, LOG_LEVEL_WARNING, "cannot link to %s%s%s: %s", link->label,
                label_has_address ? "" : " at ", label_has_address ? "" : attempt->address, words);
    free(link->dial_failure);
    link->dial_failure = must_strdup(words);
    link->was_rejected = why == LINK_REJECTED;
    if (why == LINK_NO_ANSWER) {
        connection_close(attempt);
        link_schedule(link, link->dial_at_ns);
    } else {
        dial_later(link);
    }
    if ((link_is_up(link) && why == LINK_NO_LISTENER) || (link->retrying && why != LINK_NO_ANSWER))
        session_end(link, words, NULL);
    else if (!link_is_up(link) && why == LINK_REJECTED)
        session_unbind(link);
    if (!link->closed && link->group->events->refused)
        link->group->events->refused(link->group->context, link, why, words);
}

/* A dial that is likely to be rejected, or to queue at a busy peer, still costs both sides a
 * handshake. A hub's links take turns at those, or a large mesh that starts would do little else.
 */
static uint64_t await_turn(struct link *link, uint64_t now_ns)
{
    struct link_hub *hub = link->group->hub;
    if (link->turn_ns == 0) {
        link->turn_ns = MAX_OF(now_ns, hub->next_turn_ns);
        hub->next_turn_ns = MIN_OF(link->turn_ns + TURN_NS, now_ns + TURN_WAIT_MAX_NS);
    }
    return link->turn_ns;
}

static uint64_t next_attempt_ns(struct link *link, uint64_t now_ns)
{
    const struct link_hub *hub = link->group->hub;
    bool is_connected = dial_has_reached(link, PHASE_PREAMBLE);
    /* A peer that takes a first connection is more likely busy than gone. */
    bool is_first = link->state == LINK_WAITING && !link->dial_failure;
    if (!address_of(link) || link->carrier || link->closed || hub->stopped ||
        dial_has_reached(link, PHASE_JOIN) || (is_connected && is_first))
        return NEVER;
    uint64_t due_ns = link->dial_at_ns;
    if (!list_is_empty(&link->attempts))
        due_ns =
            MAX_OF(MAX_OF(due_ns, hub->grace_until_ns),
                   next_beat(link->dialled_ns + OVERLAP_NS - OVERLAP_BEAT_NS, OVERLAP_BEAT_NS));
    /* A connection can die unnoticed, as when a firewall forgets it. Another may still get through
     * before the peer counts as down. */
    if (link->connection)
        due_ns = MAX_OF(due_ns, link->heard_ns + link->host->timeout_ns * 3 / 5);
    return due_ns <= now_ns && (is_connected || link->was_rejected) ? await_turn(link, now_ns)
                                                                    : due_ns;
}

static void begin_attempt(struct link *link, uint64_t now_ns)
{
    /* The oldest is spared, for it may only be slow. */
    unsigned count = 0;
    LIST_EACH (item, &link->attempts)
        count++;
    if (count == ATTEMPTS_MAX)
        connection_close(attempt_at(link->attempts.next->next));
    link->dialled_ns = now_ns;
    link->turn_ns = 0;
    connection_dial(link, address_of(link));
}

static struct link_connection *first_to_expire(struct link *link)
{
    struct link_connection *first = NULL;
    LIST_EACH (item, &link->attempts) {
        if (!first || attempt_at(item)->deadline_ns < first->deadline_ns)
            first = attempt_at(item);
    }
    return first;
}

uint64_t dial_tick(struct link *link, uint64_t now_ns)
{
    struct link_connection *first;
    while ((first = first_to_expire(link)) && now_ns >= first->deadline_ns)
        dial_failed(first, LINK_NO_ANSWER, "it does not answer the handshake");
    uint64_t expiry_ns = first ? first->deadline_ns : NEVER;
    if (now_ns >= next_attempt_ns(link, now_ns))
        begin_attempt(link, now_ns);
    uint64_t attempt_ns = next_attempt_ns(link, now_ns);
    return MIN_OF(expiry_ns, attempt_ns);
}

static void wait_for(struct link *link, uint64_t wait_ns)
{
    pthread_mutex_lock(&link->lock);
    link->state = LINK_WAITING;
    pthread_mutex_unlock(&link->lock);
    link->wait_until_ns = hub_now(link->group->hub) + wait_ns;
    dial_at(link, 0);
}

void link_dial(struct link *link, const char *address)
{
    link_dial_within(link, address, link->host->timeout_ns);
}

void link_dial_within(struct link *link, const char *address, uint64_t wait_ns)
{
    if (!address || !link->address || strcmp(address, link->address) != 0) {
        dial_cancel_attempts(link, NULL);
        char *copy = address ? must_strdup(address) : NULL;
        free(link->address);
        free(link->dial_failure);
        link->address = copy;
        link->dial_failure = NULL;
    }
    if (!address)
        return;
    link->retrying = link->was_rejected = false;
    if (link_is_up(link))
        dial_soon(link->carrier ? link->carrier : link);
    else
        wait_for(link, wait_ns);
}

void link_retry(struct link *link)
{
    if (link->state != LINK_DOWN || !link->address)
        return;
    /* A dial that began before the news may fail for the old reason. */
    if (!dial_has_reached(link, PHASE_JOIN))
        dial_cancel_attempts(link, NULL);
    link->retrying = true;
    link->was_rejected = false;
    wait_for(link, RETRY_WAIT_NS);
}
