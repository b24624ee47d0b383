/* Work for the workers. A service with messages is a task; so is a link with frames to write. */
#ifndef NODE_SCHED_TASK_H
#define NODE_SCHED_TASK_H
#include "node/base/base.h"

/* Its owner sees to it that a task is queued once at most, and stays alive until it has run. It
 * may be queued again, or freed, as soon as `run` has begun. */
struct task {
    void (*run)(struct task *task);
    struct task *next; /* the scheduler's */
    /* Forecasts, which may stay 0: how long a run takes, and how much of that comes after it
     * first wakes another task. */
    uint32_t cost_ns, tail_ns;
};

/* Any thread. From a worker, the task runs next on that worker, with warm caches and no wake-up,
 * unless it would wait longer there than another worker takes to wake. */
void task_wake(struct task *task);

/* Any thread. From a worker, the task runs after all that is queued there, which is the time to
 * write a batch. If that worker gets stuck, another takes the task. */
void task_defer(struct task *task);

/* ---- For the task that this thread is running */

/* Tells the watchdog and the profiler whom the task now works for. */
void task_set_label(uint32_t label);
/* The time since the run began or this was last called. */
uint64_t task_lap_ns(void);
/* The same without ending the lap; 0 on a thread that is no worker. */
uint64_t task_lap_so_far_ns(void);
/* When the run began or task_lap_ns() was last called, on clock_now_ns(). */
uint64_t task_lap_began_ns(void);
/* Whether the run should make way for others: by the clock when it may take so many slices, or as
 * of the last lap. */
bool task_is_overdue(unsigned slices);
bool task_was_overdue(void);
/* The run will be long, so a free worker is to read the links meanwhile, if one has spoken of late.
 * Doing that for every run of 50 µs would cost a busy conversation a third of its rate. */
void task_leave_loop_to_others(void);
/* Updates the task's forecasts from this run, up to its last lap. */
void task_learn(struct task *task);

#endif
