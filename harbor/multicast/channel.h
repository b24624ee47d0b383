/* Multicast channels. Any thread, but `sender` is as for route_send().
 *
 * A channel's id has the id of its home node in the low byte. Everything published passes through
 * the home, which gives all subscribers one order, and from there goes once to each other node with
 * subscribers. Those nodes say so in the directory, so a home that restarts knows them at once. */
#ifndef HARBOR_MULTICAST_CHANNEL_H
#define HARBOR_MULTICAST_CHANNEL_H
#include "harbor/directory/entry.h"
#include "node/service/route.h"

/* One published message on one node, which its subscribers' messages share as their owner. */
struct publication {
    struct message_owner owner;
    _Atomic size_t references;
    uint64_t channel;
    uint32_t publisher;
    bool is_deletion; /* it has no payload, and is the last */
    const char *bytes;
    size_t size;
    struct message *storage;
};

/* What a message of PTYPE_MULTICAST says, or NULL when no channel has sent it. */
const struct publication *publication_of(const struct message *message);

/* A new id, below 10^14 so that JSON keeps it. This node is its home. */
uint64_t channel_create(void);

/* Takes over the payload, which has no owner. NULL in its place deletes the channel. The result is
 * the worst among the subscribers; SEND_NO_SERVICE means that the home is no member of the mesh. */
enum send_result channel_publish(struct service *sender, uint64_t id, struct message *payload);

/* Adds a local subscriber. True means that the home has yet to learn of this node, and then
 * channel_announce() must follow. */
bool channel_subscribe(uint64_t id, uint32_t subscriber);

/* Answers the subscriber's session when the home knows, or with an error. */
void channel_announce(uint64_t id, uint32_t subscriber, int32_t session);

void channel_unsubscribe(uint64_t id, uint32_t subscriber);

/* ---- For relay.c */

/* Delivers to this node's subscribers and, at the home, to the other nodes. Takes over the
 * publication, of which it fills in the first two fields. */
enum send_result channel_deliver(struct service *sender, struct publication *publication);

/* At the home: the relay of another node wants the channel, or wants it no more. */
void channel_set_relay(uint64_t id, uint32_t relay, bool wants);

/* The home knows of this node's subscribers, if the channel is still at `epoch`. */
void channel_set_announced(uint64_t id, uint64_t epoch);

static inline uint32_t channel_home(uint64_t id)
{
    return id & 0xff;
}

#endif
