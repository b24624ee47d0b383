/* When a link dials, and what a failed dial means. On the loop. */
#include "harbor/link/state.h"

#include <stdio.h>

#define REDIAL_NS (100 * NS_PER_MS)
/* Keeps a connection that breaks at once from being redialled in a tight loop. */
#define DIAL_GAP_NS (10 * NS_PER_MS)
#define DOUBLINGS_MAX 5
#define RETRY_WAIT_NS (250 * NS_PER_MS)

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

void dial_cancel_attempt(struct link *link)
{
    if (link->dial)
        connection_close(link->dial);
    link->dial = NULL;
}

static void dial_at(struct link *link, uint64_t when_ns)
{
    link->dial_at_ns = when_ns;
    hub_schedule(link->group->hub, when_ns);
}

void dial_soon(struct link *link)
{
    dial_at(link, link->dialled_ns ? link->dialled_ns + DIAL_GAP_NS : 0);
}

void dial_later(struct link *link)
{
    dial_cancel_attempt(link);
    dial_at(link, next_beat(hub_now(link->group->hub), REDIAL_NS));
}

void dial_failed(struct link *link, enum link_refusal why, const char *cause)
{
    char words[CAUSE_CAPACITY];
    snprintf(words, sizeof words, "%s", cause);
    if (why == LINK_STRANGER && (!link->dial_failure || strcmp(link->dial_failure, words) != 0))
        hub_log(link->group->hub, LOG_LEVEL_WARNING, "cannot link to %s at %s: %s", link->label,
                link->dial->address, words);
    free(link->dial_failure);
    link->dial_failure = must_strdup(words);
    /* A rejection costs both sides a handshake, and a peer that comes to want this node dials. */
    link->rejections = why == LINK_REJECTED ? MIN_OF(link->rejections + 1, DOUBLINGS_MAX) : 0;
    dial_cancel_attempt(link);
    dial_at(link, next_beat(hub_now(link->group->hub), REDIAL_NS) +
                      ((REDIAL_NS << link->rejections) - REDIAL_NS));
    if ((link_is_up(link) && why == LINK_NO_LISTENER) || link->retrying)
        session_end(link, words, NULL);
    else if (!link_is_up(link) && why == LINK_REJECTED)
        session_unbind(link);
    if (!link->closed && link->group->events->refused)
        link->group->events->refused(link->group->context, link, why, words);
}

uint64_t dial_tick(struct link *link, uint64_t now_ns)
{
    if (link->dial && now_ns >= link->dial->deadline_ns)
        dial_failed(link, LINK_UNREACHABLE, "it does not answer the handshake");
    if (link->dial)
        return link->dial->deadline_ns;
    const char *address = address_of(link);
    if (!address || link->carrier || link->closed || link->group->hub->stopped)
        return NEVER;
    uint64_t due_ns = link->dial_at_ns;
    /* A connection can die unnoticed, as when a firewall forgets it. Another may still get through
     * before the peer counts as down. */
    if (link->connection)
        due_ns = MAX_OF(due_ns, link->heard_ns + link->host->timeout_ns * 3 / 5);
    if (now_ns < due_ns)
        return due_ns;
    link->dialled_ns = now_ns;
    link->dial = connection_dial(link, address);
    return NEVER;
}

static void wait_for(struct link *link, uint64_t wait_ns)
{
    struct link_hub *hub = link->group->hub;
    pthread_mutex_lock(&link->lock);
    link->state = LINK_WAITING;
    pthread_mutex_unlock(&link->lock);
    link->wait_until_ns = hub_now(hub) + wait_ns;
    dial_at(link, 0);
}

void link_dial(struct link *link, const char *address)
{
    link_dial_within(link, address, link->host->timeout_ns);
}

void link_dial_within(struct link *link, const char *address, uint64_t wait_ns)
{
    if (!address || !link->address || strcmp(address, link->address) != 0) {
        dial_cancel_attempt(link);
        char *copy = address ? must_strdup(address) : NULL;
        free(link->address);
        free(link->dial_failure);
        link->address = copy;
        link->dial_failure = NULL;
    }
    if (!address)
        return;
    link->retrying = false;
    link->rejections = 0;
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
    if (link->dial && (link->dial->phase == PHASE_CONNECTING ||
                       hub_now(link->group->hub) >= link->dialled_ns + RETRY_WAIT_NS))
        dial_cancel_attempt(link);
    link->retrying = true;
    wait_for(link, RETRY_WAIT_NS);
}
