/* What the process tells whoever started it: the shell that waits for a `daemon` to come up, its
 * pid file, and systemd. Each function does nothing where nobody listens. */
#ifndef NODE_DAEMON_H
#define NODE_DAEMON_H
#include "node/base/base.h"

/* Main thread, before any other exists. With the `daemon` key, only a detached child returns. The
 * parent shows its errors and exits with its status, or with 0 once it is up or slow to start. */
int daemon_start(struct error *err);

/* Any thread, once the loop turns. From here on, the loop also feeds systemd's watchdog. */
void daemon_ready(void);

/* Any thread, when an orderly stop begins. */
void daemon_stopping(void);

/* The last step before exit. Removes the pid file. */
void daemon_exit(void);

#endif
