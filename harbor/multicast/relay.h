/* The service through which a node's channels reach other nodes, and its entries in the directory.
 * The bootstrap of a mesh node launches it as "multicast_relay". Any thread. */
#ifndef HARBOR_MULTICAST_RELAY_H
#define HARBOR_MULTICAST_RELAY_H
#include "harbor/multicast/channel.h"

/* The relay of a member, or 0. */
uint32_t relay_of_node(uint32_t node);

/* Sends a copy of the publication to another node's relay. */
enum send_result relay_send(struct service *sender, uint32_t relay,
                            const struct publication *publication);

/* These tell the channel's home that this node has subscribers, or has none, in the order called.
 * The first is followed by channel_set_announced() if it succeeds, and then by the answer. */
void relay_announce(uint64_t channel, uint64_t epoch, uint32_t subscriber, int32_t session);
void relay_withdraw(uint64_t channel);

#endif
