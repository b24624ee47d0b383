/* Keeps a service's messages in one order while it is unknown where a dial leads.
 *
 * A lane is a way out: a named node, or the way back to a peer that called. Lanes to one process
 * share a session, and so an order, but only once their dials have shown that. Until then, a
 * message that waits for a dial could be overtaken by its sender's next reply. So what such a
 * sender says on another lane is held here, until the loop has found that the two lanes cannot
 * meet (identity.h) or the wait is over. While nobody waits for a dial, a message pays one load. */
#ifndef CLUSTER_LANE_H
#define CLUSTER_LANE_H
#include "node/base/list.h"
#include "node/base/map.h"
#include "node/service/route.h"

struct cluster_node;
struct lane;
struct peer;

/* As an outlet's `send`. */
typedef enum send_result lane_transmit(struct lane *lane, struct service *sender,
                                       const struct address *to, struct message *message);

enum lane_state {
    LANE_SETTLED,  /* nothing in it waits for a dial */
    LANE_DIALLING, /* for `node_timeout` at most */
    LANE_PROBING,  /* the first moments of that, which are worth pausing a sender for */
};

struct lane {
    /* Constant. It has one of the two ends. */
    lane_transmit *transmit;
    struct cluster_node *node;
    struct peer *caller;
    /* Under the lock of lane.c. */
    enum lane_state state;
    struct map waiting;   /* the sources of messages that wait in it */
    struct list blocking; /* linked while it is not settled and somebody waits */
};

void lane_init(struct lane *lane, lane_transmit *transmit, struct cluster_node *node,
               struct peer *caller);

/* Any thread. Transmits now or later. */
lane_transmit lane_send;

/* Any thread, also under the owner's lock. This source has a message that waits in the lane. */
void lane_note_waiting(struct lane *lane, uint32_t source);
/* On the loop, also under the owner's lock. None has. */
void lane_forget_waiting(struct lane *lane);

/* Reports a refusal of a message, with this header, whose sender was told that it was sent. */
void lane_report_late(const struct message *header, enum send_result result);

/* On the loop, whenever more is known of who is where. */
void lane_set_state(struct lane *lane, enum lane_state state);
void lanes_reconsider(void);

/* Any thread. Whether a message is on its way through here, or waits for a lane that is probing. */
bool lanes_are_busy(void);

/* On the loop, once no other thread can reach a lane that carries only replies. */
void lane_close(struct lane *lane);

#endif
