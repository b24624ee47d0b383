/* The life of the process: start, stop and exit. */
#ifndef NODE_NODE_H
#define NODE_NODE_H
#include "node/base/base.h"

/* Main thread, once the config is loaded. Starts the workers, the logger and the bootstrap
 * service, and ends the process when the node stops. */
_Noreturn void node_run(void);

/* The bootstrap service calls this when the start service is up. */
void node_set_ready(void);
/* Any thread. True from then until the node begins to stop. */
bool node_is_ready(void);

/* A number that no other life of any node has. Any thread. */
uint64_t node_incarnation(void);

/* An orderly stop goes through these in turn, within `shutdown_timeout`. */
enum stop_phase {
    STOP_ACCEPTING,
    STOP_SERVICES,
    STOP_SOCKETS,
    STOP_LINKS, /* before leaving, since peers end their links to a node that has left */
    STOP_MESH,
    STOP_PHASES
};

/* Any thread. `step` runs on the main thread while the workers and the loop still turn, and may
 * block until `deadline_ns` on clock_now_ns(). node_abort() begins at STOP_SOCKETS. */
void node_at_stop(enum stop_phase phase, void (*step)(uint64_t deadline_ns));

/* Any thread. These return at once, and the first to be called decides the exit status. */
void node_stop(int status);
void node_abort(int status);
/* Any thread. Whether a stop has become an abort, so that a step need wait no longer. */
bool node_is_aborting(void);

/* A worker, for os.exit. As node_abort(), but it blocks for good and no service is released. */
_Noreturn void node_exit(int status);

/* For commands that run other nodes. From now on SIGINT, SIGTERM and SIGHUP only call `trapped`, on
 * the loop. */
void node_trap_signals(void (*trapped)(int number));

/* Any thread. Prints "skyharbor: CAUSE" as one line on stderr, and aborts with status 1. */
void node_fail(const char *format, ...) PRINTF_LIKE(1);

#endif
