/* What programs and the log are told when a link cannot deliver.
 *
 * A call that is redirected to a third node stays on its origin's books. The node that passed it
 * on answers for it until the third has acknowledged it, and then tells the origin, which from
 * there on fails the call with the third node instead. That news can come late, after the reply
 * was lost and the link has come back. So a node that may have lost replies says so when its next
 * session begins, and the origin then gives up on the redirected calls that are older than that. */
#include "harbor/link/state.h"

#include <inttypes.h>
#include <stdio.h>

void failure_end_call(struct link *link, const char *cause, const struct failed_call *call)
{
    char text[2 * CAUSE_CAPACITY];
    snprintf(text, sizeof text, "%s is down: %s (%s)", link->label, cause,
             call->was_sent ? "outcome unknown" : "not sent");
    link->host->fail_call(link->host, call->caller, call->session, text);
}

static void end_chosen(struct link *link, const struct call_choice *choice, const char *cause)
{
    struct buffer failed = {0};
    calls_fail_all(&link->group->calls, choice, &failed);
    for (size_t at = 0; at < failed.size; at += sizeof(struct failed_call))
        failure_end_call(link, cause, (const void *)(failed.bytes + at));
    buffer_free(&failed);
}

void failure_end_calls(struct link *link, uint64_t batches_taken)
{
    link->awaited_incarnation = 0;
    end_chosen(link, &(struct call_choice){link, UINT64_MAX, batches_taken}, link->cause);
}

void link_abandon(struct link *link, const char *cause)
{
    const struct link *carrier = link->carrier ? link->carrier : link;
    end_chosen(link, &(struct call_choice){carrier, UINT64_MAX, UINT64_MAX}, cause);
}

void failure_settle_redirects(struct link *link)
{
    if (link->awaited_incarnation != 0 && link->awaited_incarnation != link->peer.incarnation)
        end_chosen(link, &(struct call_choice){link}, "it has restarted");
    link->awaited_incarnation = 0;
}

void failure_hear_of_loss(struct link *link)
{
    link->lost_era = atomic_fetch_add(&link->group->era, 1) + 1;
    end_chosen(link, &(struct call_choice){link}, "it had declared this node down");
}

void failure_count_sends(struct link *link, uint64_t sends)
{
    if (sends == 0)
        return;
    char cause[CAUSE_CAPACITY];
    pthread_mutex_lock(&link->lock);
    link->stats.undelivered += sends;
    link->outage_sends += sends;
    bool is_first = link->outage_sends_logged == 0;
    if (is_first) {
        link->outage_sends_logged = sends;
        snprintf(cause, sizeof cause, "%s", link->cause);
    }
    pthread_mutex_unlock(&link->lock);
    if (is_first)
        hub_log(link->group->hub, LOG_LEVEL_WARNING,
                "%" PRIu64 " undelivered send%s to %s, which is down (%s); more are counted until"
                " it is back",
                sends, sends == 1 ? "" : "s", link->label, cause);
}

void failure_end_outage(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    uint64_t sends = link->outage_sends, logged = link->outage_sends_logged;
    link->outage_sends = link->outage_sends_logged = 0;
    pthread_mutex_unlock(&link->lock);
    if (sends > logged)
        hub_log(link->group->hub, LOG_LEVEL_INFO, "%s is back, and missed %" PRIu64 " sends in all",
                link->label, sends);
}

void failure_report_relays(struct link *link, struct relay *relays, bool arrived)
{
    struct link_group *group = link->group;
    for (struct relay *relay = relays, *next; relay; relay = next) {
        next = relay->next;
        struct link *origin = group->events->member(group->context, handle_node(relay->caller));
        struct move move = {relay->caller, relay->session, link->peer.node,
                            arrived ? link->peer.incarnation : 0};
        /* A call that has gone back to its origin needs no report. */
        if (origin && origin != link)
            send_frame(origin, &(struct frame){.kind = FRAME_MOVED, .move = move});
        free(relay);
    }
}

/* Whether a reply from that life of the node is sure to arrive, or else the link to go down. */
static bool await_reply(const struct call_place *place, const struct move *move)
{
    struct link *link = place->link;
    if (!link || move->incarnation == 0 || link->lost_era > place->era || link->state == LINK_DOWN)
        return false;
    if (link_is_up(link))
        return link->peer.incarnation == move->incarnation;
    if (link->awaited_incarnation == 0)
        link->awaited_incarnation = move->incarnation;
    return link->awaited_incarnation == move->incarnation;
}

void failure_follow_move(struct link *link, struct move move)
{
    struct link_group *group = link->group;
    struct call_place place;
    if (!group_is_mesh(group) ||
        !calls_move(&group->calls, link, &move, group->events->member, group->context, &place) ||
        await_reply(&place, &move) ||
        !calls_fail(&group->calls, call_key(move.caller, move.session)))
        return;
    char text[128];
    snprintf(text, sizeof text,
             "it was redirected to node %" PRIu32 ", which is out of reach (outcome unknown)",
             move.node);
    link->host->fail_call(link->host, move.caller, move.session, text);
}
