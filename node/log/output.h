/* Where the log goes, for start.c to choose: exactly one of the first three is called, once. */
#ifndef NODE_LOG_OUTPUT_H
#define NODE_LOG_OUTPUT_H
#include "node/log/line.h"

/* To the file named by `logger`, or to stdout. */
int log_to_file(struct error *err);
/* To a service of the user's, as PTYPE_TEXT messages. What it cannot take goes to stderr. */
void log_to_service(uint32_t handle);
void log_to_stderr(void);

/* Until now, lines went straight to stderr. From now, they are kept for one of the above. */
void log_begin_queueing(void);

/* Any thread. As log_text(), for a line that `source` has sent to the logger, whose turn it is. */
void log_relay(struct service *logger, uint32_t source, const char *text, size_t size);

#endif
