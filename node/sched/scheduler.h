/* The threads that run tasks. worker.c says how. */
#ifndef NODE_SCHED_SCHEDULER_H
#define NODE_SCHED_SCHEDULER_H
#include "node/base/base.h"

#define SCHEDULER_MAX_WORKERS 1024

struct scheduler_options {
    unsigned cores;   /* workers that run at once while none is held up */
    unsigned threads; /* at least `cores`: up to this many, a held-up worker is replaced sooner */
    /* On the watchdog, every few milliseconds while a task has been running for `held_ns`.
     * True asks for `signalled`, which comes only if the worker is computing: a signal could cut
     * a blocking call short. `*note` starts as 0, and is kept for as long as the run lasts. */
    bool (*overrun)(uint32_t label, uint64_t held_ns, uint64_t *note);
    /* In a signal handler on a worker. */
    void (*signalled)(void);
};

/* Once, on the main thread. Starts the workers, the loop and the watchdog, which never end. */
void scheduler_start(const struct scheduler_options *options);

/* Any thread. While it is on, the programs' clock skips to the next alarm whenever the node has
 * nothing to do. */
void scheduler_set_virtual_time(bool on);

/* One thread at a time. Has `signalled` called on each worker that has computed since the last call
 * and whose task's label is wanted. */
void scheduler_signal_computing(bool (*wanted)(uint32_t label));

/* Any thread. When the run of the task with this label began, on clock_now_ns(), or 0. */
uint64_t scheduler_running_since(uint32_t label);

#endif
