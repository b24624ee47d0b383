/* Whether two lanes may lead to one process, while a dial has yet to show it. On the loop.
 *
 * To say yes stops a sender's messages on one lane for as long as it waits on the other, and to
 * say no in error lets them overtake. An address alone proves nothing, since a proxy may stand
 * before any node. So a dial that has only just begun may lead anywhere. After that, a peer counts
 * as the node that it says it is, or that it was reached as; and one that is neither, but listens,
 * as the node behind any dial that is still unanswered. */
#ifndef CLUSTER_IDENTITY_H
#define CLUSTER_IDENTITY_H
#include "cluster/lane.h"

bool lanes_may_meet(const struct lane *one, const struct lane *other);

#endif
