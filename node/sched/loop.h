/* The node's one libuv loop. It has no thread of its own: an idle worker turns it and then runs
 * the services that it woke, a busy one turns it between tasks, and the watchdog does when no
 * worker has. One thread turns it at a time, and that thread is "on the loop".
 *
 * Code on the loop must not block or run Lua, and is the only code that may touch the loop or
 * its handles. Other threads post jobs, and may write to a descriptor under a lock of its own. */
#ifndef NODE_SCHED_LOOP_H
#define NODE_SCHED_LOOP_H
#include "node/base/base.h"
#include "node/base/inbox.h"

#include <uv.h>

/* Its owner keeps it alive, and does not post it again, until `run` has begun. */
struct loop_job {
    struct inbox_item link;
    void (*run)(struct loop_job *job);
};

/* On the loop only. */
uv_loop_t *loop_uv(void);

/* Any thread, the loop included. Jobs run on the loop, in the order posted. */
void loop_post(struct loop_job *job);

/* A descriptor that can be read without being known to be ready. */
struct loop_reader {
    void (*read)(struct loop_reader *reader);
};

/* On the loop, when `reader` has got bytes. A worker that spins then reads it directly between
 * turns, which saves a system call for each message of a conversation. */
void loop_favour(struct loop_reader *reader);
/* On the loop, before its descriptor is closed. */
void loop_forget(const struct loop_reader *reader);

/* Runs `function` on the loop and blocks until it has returned: for start, stop and other rare
 * moments. Any thread that is off the loop and holds no lock that the loop takes. */
void loop_call(void (*function)(void *argument), void *argument);

#endif
