/* Lines on their way to the log's own thread, which is the only one that waits for the disk.
 *
 * A service that adds to a crowded queue is paused until the thread takes the next batch. When
 * the thread has written nothing for a second, the pause ends: a dead disk must not stop the
 * node. Lines past the hard limit are then counted, and the count is logged. Any thread. */
#ifndef NODE_LOG_QUEUE_H
#define NODE_LOG_QUEUE_H
#include "node/log/line.h"

#define LOG_CROWDED_BYTES (1 << 20)
#define LOG_LIMIT_BYTES (64 << 20)

/* Its functions run on the log's thread, and may block. */
struct log_sink {
    void (*take)(const struct log_line *line);
    /* After a batch. All that was taken must be written. */
    void (*flush)(void);
    void (*reopen)(void);
};

/* Once. Starts the thread, which finds the lines that were queued before. */
void log_queue_start(const struct log_sink *sink);

/* Copies the line. `from` is the service whose turn this is, or NULL; true means that it is being
 * paused. Lines with the same `kind`, unless it is NULL, are collapsed as in repeats.h. */
bool log_queue_add(const struct log_line *line, struct service *from, const void *kind);

void log_queue_reopen(void);

/* Adds the counts of collapsed lines now, rather than when their windows end. */
void log_queue_sum_up_repeats(void);

/* Blocks until the sink has flushed all lines so far, or `deadline_ns`. */
void log_queue_drain(uint64_t deadline_ns);

#endif
