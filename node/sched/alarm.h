/* Deadlines on the programs' clock (clock_program_ns), for the whole node. A service has one
 * alarm, for the earliest of its timers. Any thread. */
#ifndef NODE_SCHED_ALARM_H
#define NODE_SCHED_ALARM_H
#include "node/base/heap.h"

struct alarm {
    struct heap_item item;
    /* On the loop, under the lock of all alarms, so it must not set or cancel one. */
    void (*ring)(struct alarm *alarm, uint64_t now_ns);
};

/* For an alarm that is not set. */
void alarm_set(struct alarm *alarm, uint64_t deadline_ns);
/* Does nothing to one that has rung. */
void alarm_move(struct alarm *alarm, uint64_t deadline_ns);
/* Once this returns, `ring` is not running and will not be called. */
void alarm_cancel(struct alarm *alarm);

/* ---- On the loop */

void alarms_ring_due(void);
/* Returns how long the loop may block, or UINT64_MAX for as long as it likes. Until the next
 * alarms_ring_due(), setting an earlier alarm interrupts the loop. */
uint64_t alarms_plan_block_ms(void);
/* Under virtual time, after each block: whether the node had nothing to do. */
void alarms_note_idle(bool idle);

#endif
