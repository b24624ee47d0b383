/* Keeps a service's messages in one order while it is unknown where a dial leads.
 *
 * A lane is a way out: a named node, or the way back to a peer that called. Lanes to one process
 * share a session, and so an order, but only once their dials have shown that. Until then, a
 * message that waits for a dial could be overtaken by its sender's next reply. So while a lane is
 * in doubt, whatever its waiting senders say on other lanes is held here. Doubt is rare and
 * brief, and otherwise a message pays one load. */
#ifndef CLUSTER_LANE_H
#define CLUSTER_LANE_H
#include "node/base/list.h"
#include "node/base/map.h"
#include "node/service/route.h"

/* As an outlet's `send`. */
struct lane;
typedef enum send_result lane_transmit(struct lane *lane, struct service *sender,
                                       const struct address *to, struct message *message);

/* The fields are lane.c's, under its lock. */
struct lane {
    lane_transmit *transmit;
    bool in_doubt;
    struct map waiting;   /* the sources of messages that wait for a dial */
    struct list blocking; /* linked while it is in doubt and somebody waits */
};

void lane_init(struct lane *lane, lane_transmit *transmit, bool in_doubt);

/* Any thread. Transmits now or later. */
lane_transmit lane_send;

/* Also under the owner's lock: this source has a message that waits for a dial, or none has. */
void lane_note_waiting(struct lane *lane, uint32_t source);
void lane_forget_waiting(struct lane *lane);

/* Reports a refusal of a message, with this header, whose sender was told that it was sent. */
void lane_report_late(const struct message *header, enum send_result result);

/* On the loop, outside any lock that `transmit` takes. Transmits all that need be held no more. */
void lane_set_doubt(struct lane *lane, bool in_doubt);

/* Blocks until no message is held or waits for a dial that is in doubt, or until the deadline. */
void lane_flush(uint64_t deadline_ns);

/* On the loop, once no other thread can reach a lane that carries only replies. */
void lane_close(struct lane *lane);

#endif
