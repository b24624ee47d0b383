/* What node_run() needs of stop.c. The rest of it is in node.h. Main thread. */
#ifndef NODE_STOP_H
#define NODE_STOP_H

/* Once the loop turns. SIGINT and SIGTERM then stop the node, and SIGHUP reopens the log. */
void stop_watch_signals(void);

/* Waits for a request to stop, carries it out, and ends the process. */
_Noreturn void stop_when_asked(void);

#endif
