/* Backpressure. A sender that outruns its receiver is held at a valve: it finishes the message
 * in hand (a Lua service stops inside `send` where it can) and gets no turn until the valve opens.
 *
 * A crowded mailbox has a valve, which opens when the mailbox has drained, when its service has
 * handled nothing for a second, or when that ends. Links have valves too: one for their own
 * backlog, and one for each destination that the peer reports as crowded. Such a report carries
 * the path of services behind which the destination is itself held, so that no pause closes a
 * cycle, on one node or through several. */
#ifndef NODE_SERVICE_PRESSURE_H
#define NODE_SERVICE_PRESSURE_H
#include "node/base/list.h"

struct service;

#define PRESSURE_PATH_MAX 16

/* Services on any node, by ids that mean nothing outside pressure.c. */
struct pressure_path {
    uint32_t length;
    uint64_t ids[PRESSURE_PATH_MAX];
};

/* The fields are pressure.c's. Its owner must open a valve before freeing it. The functions may
 * be called on any thread, and under the owner's lock, for they call nothing back. */
struct valve {
    struct list held;
    uint32_t receiver;
    struct pressure_path path;
};

void valve_init(struct valve *valve);

/* Holds `sender`, whose turn this is, unless it is NULL or that would close a cycle. An outlet
 * that gets true returns SEND_CROWDED. */
bool valve_hold(struct valve *valve, struct service *sender);

/* Sets the path from the peer's report, and lets go of the senders that are on it. */
void valve_set_path(struct valve *valve, const struct pressure_path *path);

/* Lets go of all senders. The valve can be used again. */
void valve_open(struct valve *valve);

/* For a source that is no service, such as a link or a socket, and got SEND_CROWDED. */
struct pressure_listener {
    /* On the loop: soon after pressure_listen() if the receiver is still crowded, whenever its
     * path changes, and a last time with NULL when senders may go on. */
    void (*changed)(struct pressure_listener *listener, const struct pressure_path *path);
    struct list link; /* pressure.c's */
    uint64_t reported;
};

/* A source that a service is working for, such as one client of a gate, and that can be held in
 * its place. While it is set, the service's sends go on into a crowded mailbox, up to a few times
 * the usual load, and only note the receiver here. */
struct pressure_culprit {
    struct service *sender;
    uint32_t receiver;
};

/* In the sender's turn, which must set NULL again. */
void pressure_set_culprit(struct pressure_culprit *culprit);

/* On the loop. The listener is its owner's again after the last call, or after unlisten. */
void pressure_listen(uint32_t receiver, struct pressure_listener *listener);
void pressure_unlisten(struct pressure_listener *listener);

#endif
