#include "cluster/caller.h"

#include "cluster/lane.h"
#include "cluster/peer.h"
#include "node/log/log.h"
#include "node/service/service.h"

#include <pthread.h>
#include <stdio.h>

/* A call, as the node that made it knows it. */
struct origin {
    uint32_t source;
    int32_t session;
    int32_t local_session; /* of a watch, which its maker may take back; else 0 */
};

struct caller {
    struct outlet outlet;
    struct lane lane;
    uint32_t handle;
    /* The loop's. */
    int32_t last_session;
    struct map traces; /* of messages, by the peer's service whose next call they tag */

    pthread_mutex_t lock;
    /* Of struct origin, by the session that the callee sees. Two of the peer's services may well
     * use the same session, so theirs will not do. */
    struct map calls;
    struct map peer_watches; /* those of the calls that are watches, by their origin */
    struct map watches;      /* of struct origin: local services that wait for the peer's loss */
};

static uint64_t watch_key(uint32_t source, int32_t session)
{
    return (uint64_t)source << 32 | (uint32_t)session;
}

static struct origin *origin_of(const struct message *message)
{
    struct origin *origin = must_alloc(sizeof *origin);
    *origin = (struct origin){message->source, message->session};
    return origin;
}

static enum send_result transmit(struct lane *lane, struct service *sender,
                                 const struct address *to, struct message *message)
{
    return link_send(lane->caller->link, sender, to, message);
}

static struct origin *end_call(struct caller *caller, int32_t local_session)
{
    pthread_mutex_lock(&caller->lock);
    struct origin *origin = map_remove(&caller->calls, (uint32_t)local_session);
    if (UNLIKELY(origin && origin->local_session))
        map_remove(&caller->peer_watches, watch_key(origin->source, origin->session));
    pthread_mutex_unlock(&caller->lock);
    return origin;
}

static enum send_result pass_reply(struct caller *caller, struct service *sender,
                                   struct message *reply)
{
    struct origin *origin = end_call(caller, reply->session);
    if (!origin) {
        message_free(reply);
        return SEND_NO_SERVICE;
    }
    struct address to = {.handle = origin->source};
    reply->session = origin->session;
    free(origin);
    return lane_send(&caller->lane, sender, &to, reply);
}

static enum send_result send_to_caller(struct outlet *outlet, struct service *sender,
                                       const struct address *to, struct message *message)
{
    struct caller *caller = CONTAINER_OF(outlet, struct caller, outlet);
    if (LIKELY(message_is_reply(message)))
        return pass_reply(caller, sender, message);

    bool is_watch = message->type == PTYPE_WATCH;
    if (is_watch) {
        uint64_t key = watch_key(message->source, message->session);
        pthread_mutex_lock(&caller->lock);
        free(message->flags & MESSAGE_CALL ? map_put(&caller->watches, key, origin_of(message))
                                           : map_remove(&caller->watches, key));
        pthread_mutex_unlock(&caller->lock);
    } else if (message->type != PTYPE_TRACE) {
        log_warning(sender, "the source of a cluster request takes only its reply; "
                            "use cluster.send or cluster.call to reach that node");
    }
    message_free(message);
    return is_watch ? SEND_OK : SEND_NO_SERVICE;
}

static void describe_caller(struct outlet *outlet, const struct address *to, char *text,
                            size_t capacity)
{
    snprintf(text, capacity, "a caller on another cluster node (:%08x)", to->handle);
}

struct caller *caller_new(struct peer *peer)
{
    struct caller *caller = must_zalloc(sizeof *caller);
    caller->outlet = (struct outlet){.send = send_to_caller, .describe = describe_caller};
    lane_init(&caller->lane, transmit, NULL, peer);
    pthread_mutex_init(&caller->lock, NULL);

    struct error err;
    caller->handle = service_launch_outlet(&caller->outlet, "clusteragent", &err);
    if (caller->handle)
        return caller;
    log_warning(NULL, "cannot take a cluster peer's messages: %s", err.text);
    pthread_mutex_destroy(&caller->lock);
    free(caller);
    return NULL;
}

static int32_t begin_call(struct caller *caller, const struct message *call)
{
    struct origin *origin = origin_of(call);
    pthread_mutex_lock(&caller->lock);
    do
        caller->last_session = caller->last_session % INT32_MAX + 1;
    while (UNLIKELY(map_get(&caller->calls, (uint32_t)caller->last_session)));
    map_put(&caller->calls, (uint32_t)caller->last_session, origin);
    if (UNLIKELY(call->type == PTYPE_WATCH)) {
        origin->local_session = caller->last_session;
        map_put(&caller->peer_watches, watch_key(call->source, call->session), origin);
    }
    pthread_mutex_unlock(&caller->lock);
    return caller->last_session;
}

/* Returns the session by which the watched service knows the watch, or 0. */
static int32_t take_back_watch(struct caller *caller, const struct message *unwatch)
{
    pthread_mutex_lock(&caller->lock);
    const struct origin *origin =
        map_get(&caller->peer_watches, watch_key(unwatch->source, unwatch->session));
    int32_t session = origin ? origin->local_session : 0;
    pthread_mutex_unlock(&caller->lock);
    free(end_call(caller, session));
    return session;
}

/* A callee gives a tag to the next call from the same source. Here all have the same source, so a
 * tag is kept back until its own call has come. */
static void keep_trace(struct caller *caller, struct message *trace)
{
    struct message *unused = map_put(&caller->traces, trace->source, trace);
    if (unused)
        message_free(unused);
    trace->source = caller->handle;
}

enum send_result caller_receive(struct caller *caller, uint32_t destination,
                                struct message *message)
{
    if (UNLIKELY(message->type == PTYPE_TRACE)) {
        keep_trace(caller, message);
        return SEND_OK;
    }
    int32_t call = 0;
    if (!message_is_reply(message)) {
        struct message *trace = UNLIKELY(caller->traces.count > 0)
                                    ? map_remove(&caller->traces, message->source)
                                    : NULL;
        if (trace)
            route_send(NULL, destination, trace);
        /* A send keeps no session, for an answer to it would be taken for another call's. */
        if (message->flags & MESSAGE_CALL)
            call = begin_call(caller, message);
        else if (UNLIKELY(message->type == PTYPE_WATCH))
            call = take_back_watch(caller, message);
        message->session = call;
    }
    message->source = caller->handle;

    enum send_result result = route_send(NULL, destination, message);
    if (UNLIKELY(result != SEND_OK && result != SEND_CROWDED) && call)
        free(end_call(caller, call));
    return result;
}

void caller_free(struct caller *caller)
{
    service_end(caller->handle, "its node is down");
    lane_close(&caller->lane);
    MAP_EACH (entry, &caller->watches) {
        struct origin *watch = entry->value;
        route_fail(0, watch->source, watch->session, "its node is down");
        free(watch);
    }
    MAP_EACH (entry, &caller->calls)
        free(entry->value);
    MAP_EACH (entry, &caller->traces)
        message_free(entry->value);
    map_free(&caller->traces);
    map_free(&caller->watches);
    map_free(&caller->peer_watches);
    map_free(&caller->calls);
    pthread_mutex_destroy(&caller->lock);
    free(caller);
}
