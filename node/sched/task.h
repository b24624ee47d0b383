/* Work for the workers. A service with messages is a task; so is a link with frames to write. */
#ifndef NODE_SCHED_TASK_H
#define NODE_SCHED_TASK_H
#include "node/base/base.h"

/* Its owner sees to it that a task is queued once at most, and stays alive until it has run. It
 * may be queued again, or freed, as soon as `run` has begun. */
struct task {
    void (*run)(struct task *task);
    struct task *next; /* the scheduler's */
    /* The owner's forecasts, which may stay 0: how long a run takes, and how much of that comes
     * after it first wakes another task. */
    uint32_t cost_ns, tail_ns;
};

/* Any thread. From a worker, the task runs next on that worker, with warm caches and no wake-up,
 * unless it would wait longer there than another worker takes to wake. */
void task_wake(struct task *task);

/* Any thread. From a worker, the task runs after all that is queued there, which is the time to
 * write a batch. If that worker gets stuck, another takes the task. */
void task_defer(struct task *task);

#endif
