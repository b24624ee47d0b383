/* Between relays, a publication is a PTYPE_MULTICAST message: in msgpack the channel, the publisher
 * and whether it is a deletion, and then the payload as it is. */
#include "harbor/multicast/relay.h"

#include "harbor/harbor.h"
#include "node/codec/reader.h"
#include "node/codec/writer.h"
#include "node/log/log.h"
#include "node/sched/loop.h"
#include "node/service/service.h"

#include <inttypes.h>
#include <stdio.h>

/* A relay owns the entry "CHANNEL@NODE" for each channel of another node that its own listens to,
 * and "0@NODE" so that it can be found. */
#define SPACE "multicast"

static _Atomic uint32_t relays[DIRECTORY_NODES], own_relay;

uint32_t relay_of_node(uint32_t node)
{
    return relays[node];
}

enum send_result relay_send(struct service *sender, uint32_t relay,
                            const struct publication *publication)
{
    struct buffer out = {0};
    buffer_reserve(&out, (size_t)3 * WRITER_HEADER_MAX + publication->size);
    writer_uint64(&out, publication->channel);
    writer_uint32(&out, publication->publisher);
    writer_boolean(&out, publication->is_deletion);
    buffer_append(&out, publication->bytes, publication->size);
    /* Links keep order for one source, and the order from the home must hold for all. */
    bool is_from_home = channel_home(publication->channel) == handle_this_node();
    uint32_t source = is_from_home ? own_relay : publication->publisher;
    struct message *message = message_wrap(out.bytes, out.size, NULL);
    return route_send(sender, relay, message_stamp(message, source, PTYPE_MULTICAST, 0));
}

static void receive(struct service *service, struct message *message)
{
    struct publication *publication = must_zalloc(sizeof *publication);
    struct reader reader = reader_of(message->data, message->size);
    struct item is_deletion;
    if (message->type != PTYPE_MULTICAST || !reader_uint64(&reader, &publication->channel) ||
        !reader_uint32(&reader, &publication->publisher) ||
        !reader_expect(&reader, ITEM_BOOLEAN, &is_deletion)) {
        if (message->flags & MESSAGE_CALL)
            route_fail(service_handle(service), message->source, message->session,
                       "it takes no requests");
        message_free(message);
        free(publication);
        return;
    }
    uint64_t channel = publication->channel;
    publication->is_deletion = is_deletion.boolean;
    publication->bytes = reader.at;
    publication->size = reader_left(&reader);
    publication->storage = message;
    enum send_result result = channel_deliver(service, publication);
    if (result > SEND_CROWDED)
        log_warning(service, "a subscriber of channel %" PRIu64 " missed a message: %s", channel,
                    route_refusal(result));
}

static entry_done announced;

/* Only a subscriber waits, so only its change may give up on the directory. */
static int change_entry(enum entry_action action, uint64_t channel, entry_done *done, void *context,
                        struct error *err)
{
    char key[32];
    snprintf(key, sizeof key, "%" PRIu64 "@%" PRIu32, channel, handle_this_node());
    struct entry_change change = {action,
                                  {slice_of(SPACE), slice_of(key), slice_of(""), own_relay},
                                  .reclaim = action != ENTRY_REMOVE,
                                  .in_background = done != announced};
    return harbor_change(&change, done, context, err);
}

struct announcement {
    uint64_t channel, epoch;
    uint32_t subscriber;
    int32_t session;
};

static void announced(void *context, const struct entry_outcome *outcome)
{
    struct announcement *asked = context;
    if (outcome->error || !outcome->done) {
        route_fail(0, asked->subscriber, asked->session,
                   "cannot subscribe to channel %" PRIu64 " of node %" PRIu32 ": %s",
                   asked->channel, channel_home(asked->channel),
                   outcome->error ? outcome->error : "this node is no member of the mesh");
    } else {
        channel_set_announced(asked->channel, asked->epoch);
        route_deliver(asked->subscriber,
                      message_stamp(message_new(0), 0, PTYPE_RESPONSE, asked->session));
    }
    free(asked);
}

void relay_announce(uint64_t channel, uint64_t epoch, uint32_t subscriber, int32_t session)
{
    struct announcement *asked = must_alloc(sizeof *asked);
    *asked = (struct announcement){channel, epoch, subscriber, session};
    struct error err;
    if (change_entry(ENTRY_PUT, channel, announced, asked, &err) != 0)
        announced(asked, &(struct entry_outcome){.error = err.text});
}

void relay_withdraw(uint64_t channel)
{
    struct error err;
    change_entry(ENTRY_REMOVE, channel, NULL, NULL, &err);
}

static void entry_changed(struct harbor_watcher *watcher, const struct entry *entry, bool is_gone)
{
    char key[32];
    snprintf(key, sizeof key, "%.*s", (int)entry->key.size, entry->key.bytes);
    uint64_t channel = strtoull(key, NULL, 10);
    _Atomic uint32_t *relay = &relays[handle_node(entry->owner)];
    if (channel != 0)
        channel_set_relay(channel, entry->owner, !is_gone);
    else if (!is_gone || *relay == entry->owner)
        *relay = is_gone ? 0 : entry->owner;
}

static void watch_entries(void *argument)
{
    static struct harbor_watcher watcher = {entry_changed};
    harbor_watch(&watcher, slice_of(SPACE));
}

/* It is refused if the node was declared down meanwhile. */
static void registered(void *context, const struct entry_outcome *outcome)
{
    struct error err;
    if (!outcome->error && !outcome->done)
        change_entry(ENTRY_PUT, 0, registered, NULL, &err);
}

/* The node's later changes to the directory wait for this one. */
static int start(struct service *service, const char *arguments, struct error *err)
{
    uint32_t none = 0;
    if (!atomic_compare_exchange_strong(&own_relay, &none, service_handle(service)))
        return fail(err, "the node has a multicast relay already");
    service->handler = receive;
    loop_call(watch_entries, NULL);
    return change_entry(ENTRY_PUT, 0, registered, NULL, err);
}

const struct module multicast_relay_module = {.name = "multicast_relay", .start = start};
