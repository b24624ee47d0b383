/* The node's log. Any thread, the loop included: a line is queued, never written in place. */
#ifndef NODE_LOG_LOG_H
#define NODE_LOG_LOG_H
#include "node/base/base.h"

struct service;

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

/* Main thread, once the workers run. Opens `logger`, or launches `logservice`, and names it
 * ".logger". Lines from before go to stderr. */
int log_start(struct error *err);

/* Whether `logger_level` lets such lines through. */
bool log_is_wanted(enum log_level level);

/* A program's own line, from the turn of `from`, or of no service for NULL. True means that it has
 * outrun the disk and is being paused, as after SEND_CROWDED. */
bool log_text(struct service *from, enum log_level level, const char *text, size_t size);

/* The runtime's lines. `about` is a service that the caller runs or has pinned, or NULL for the
 * node. Repeats of a warning are collapsed. */
void log_debug(const struct service *about, const char *format, ...) PRINTF_LIKE(2);
void log_info(const struct service *about, const char *format, ...) PRINTF_LIKE(2);
void log_warning(const struct service *about, const char *format, ...) PRINTF_LIKE(2);
void log_error(const struct service *about, const char *format, ...) PRINTF_LIKE(2);
/* For a line that is formatted already. A warning's `kind` is the format that it was made from. */
void log_formatted(enum log_level level, const void *kind, const char *text);

/* On SIGHUP: reopens the file, or sends the log service its PTYPE_SYSTEM message. */
void log_reopen(void);

/* Off the loop. Blocks until the lines so far are written, or `deadline_ns` on clock_now_ns(). */
void log_flush(uint64_t deadline_ns);

#endif
