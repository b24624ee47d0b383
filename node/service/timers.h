/* A service's timers, on the programs' clock. Its turn only, so starting and stopping one takes
 * no lock unless it becomes the earliest. One that is due goes to the module's `expire`, in the
 * place that a message sent at its deadline would have had. */
#ifndef NODE_SERVICE_TIMERS_H
#define NODE_SERVICE_TIMERS_H
#include "node/base/clock.h"
#include "node/base/heap.h"

struct service;

/* The module's, which keeps it alive while it runs. All zero is a stopped timer. */
struct timer {
    struct heap_item item;
    int32_t session;
};

/* About 95 years. */
#define LONGEST_DELAY_CS 3e11

/* Centiseconds as programs give them; 0 for less. */
static inline uint64_t timer_delay_ns(double centiseconds)
{
    return centiseconds > 0 ? (uint64_t)(MIN_OF(centiseconds, LONGEST_DELAY_CS) * NS_PER_CS) : 0;
}

/* Timers with equal delays expire in the order that they were started. */
void timer_start(struct service *service, struct timer *timer, uint64_t delay_ns);
/* Does nothing to one that is not running. */
void timer_stop(struct service *service, struct timer *timer);
/* Stops and returns any running timer; NULL means that there is none. */
struct timer *timers_take_any(struct service *service);

/* For lifecycle.c, which empties the mailbox between the two. */
void timers_cancel(struct service *service);
void timers_free(struct service *service);

#endif
