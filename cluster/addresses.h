/* Which peers a name stands for, as listings come. On the loop. */
#ifndef CLUSTER_ADDRESSES_H
#define CLUSTER_ADDRESSES_H
#include "cluster/listing.h"

struct cluster_node;

/* Begins to dial a name's addresses. */
void addresses_start(struct cluster_node *node);

/* Gives a name other addresses, or marks it down. Messages that wait move along. */
void addresses_set(struct cluster_node *node, const struct listed_node *entry);

/* Whether messages for unlisted names fail, rather than wait. */
void addresses_set_nowaiting(bool nowaiting);

#endif
