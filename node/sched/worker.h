/* What the scheduler's own files share. */
#ifndef NODE_SCHED_WORKER_H
#define NODE_SCHED_WORKER_H
#include "node/base/list.h"
#include "node/sched/run_queue.h"
#include "node/sched/scheduler.h"
#include "node/sched/stopwatch.h"

#include <uv.h>

struct worker {
    /* The worker's own. */
    struct stopwatch watch;
    uint64_t now_ns; /* when the last lap ended, or the worker last became busy */
    uint64_t slice_ends_ns;
    uint64_t busy_since_ns;
    uint64_t first_wake_ns;    /* in this run, if it is being timed */
    uint32_t cost_ns, tail_ns; /* the running task's forecasts */
    uint32_t next_cost_ns;
    unsigned short_waits; /* of late */
    unsigned waits_to_spin;
    bool shares_core; /* with a thread that took it when it was last offered */
    bool lapped;
    /* Written by the worker, and read by the watchdog. */
    _Atomic uint64_t run_began_ns; /* 0 between runs */
    _Atomic uint32_t label;
    _Atomic bool should_trim; /* set by the watchdog */
    /* Filled by the worker. Only the watchdog steals `next`. */
    _Atomic(struct task *) next;
    _Alignas(CACHE_LINE) struct run_queue queue;
    /* Under the scheduler's lock. */
    struct list parked;
    /* The watchdog's, and the profiler's. */
    uint64_t seen_run_ns, seen_cpu_ns, overrun_note, sampled_cpu_ns;
    /* Constant. */
    unsigned index;
    pthread_t thread;
    uv_sem_t doorbell;
};

struct scheduler {
    struct scheduler_options options;
    struct worker *workers[SCHEDULER_MAX_WORKERS];
    /* Written by the watchdog alone, after the start. */
    _Atomic unsigned count;
    _Atomic unsigned on_duty; /* workers from this index up are spares, and stay parked */
    _Atomic bool watchdog_asleep;
    _Atomic bool virtual_time;

    _Alignas(CACHE_LINE) struct run_queue shared; /* from other threads, and from held workers */

    _Alignas(CACHE_LINE) _Atomic unsigned searching; /* workers that will look at all queues */
    _Atomic bool loop_blocked;     /* a worker rests in the loop, and has not been interrupted */
    _Atomic unsigned parked_count; /* in `parked`, where one may have gone off duty since */
    _Atomic unsigned asleep_count; /* in either list */
    pthread_mutex_t lock;
    struct list parked, spares;
};

extern struct scheduler scheduler;

/* worker.c */
void worker_add(void);
/* Moves all of a worker's tasks to the shared queue. Returns whether there were any. */
bool worker_share_tasks(struct worker *worker);

static inline bool worker_has_tasks(const struct worker *worker)
{
    return RELAXED_LOAD(&worker->next) || run_queue_length(&worker->queue) > 0;
}

static inline bool worker_is_spare(const struct worker *worker)
{
    return worker->index >= RELAXED_LOAD(&scheduler.on_duty);
}

/* idle.c */
/* Returns when the worker has tasks. */
void idle_until_work(struct worker *worker);
/* Any thread. Sees to it that some worker comes looking for tasks, if one is free. */
void idle_wake_one(void);
/* The same after a push to the shared queue, which no busy worker is bound to notice soon. */
void idle_wake_for_shared(void);
/* Any thread. Whether all workers but one are parked, on duty or not. */
bool idle_all_but_one(void);
/* Watchdog. Puts workers on or off duty. */
void idle_set_on_duty(unsigned count);

/* Watchdog. Has each worker give the memory that it no longer uses back to the system. */
void idle_trim_memory(void);

/* watchdog.c */
void watchdog_start(void);
void watchdog_wake(void);

/* loop.c */
void loop_init(void);
/* Whoever acquires the loop is on it until the release. */
bool loop_try_acquire(void);
void loop_release(void);
bool loop_is_acquired(void);
/* When its last turn ended, on clock_now_ns(). */
uint64_t loop_turned_ns(void);
/* Turns the loop once, and blocks if `may_block` is given and still agrees at the last moment. */
void loop_turn(bool (*may_block)(void *context), void *context);
/* Any thread. */
bool loop_has_favourite(void);
/* One round of a spin, counted from 0: a turn, or else a look at the favourite alone. */
void loop_poll(unsigned round);
/* Any thread. Ends the block that the loop is in, or the next one. */
void loop_interrupt(void);

#endif
