/* What the directory and the embedded store need of the world. They read no clock and touch no
 * socket or file: harbor/mesh.c gives them the real ones, and the simulation gives them fakes.
 * All of it is on the loop, and no function here calls back before it returns. */
#ifndef HARBOR_DIRECTORY_HOST_H
#define HARBOR_DIRECTORY_HOST_H
#include "node/base/clock.h"
#include "node/log/log.h"

/* `incarnation` is of the node that listens at the address, or 0 when the connection is refused.
 * Without an answer it is PROBE_STRANGER for a listener with another secret, and otherwise 0. */
#define PROBE_STRANGER 1
typedef void probe_done(void *context, bool answered, uint64_t incarnation);

/* Rings once, at the earliest time that it was set for. */
struct reminder {
    void (*ring)(struct reminder *reminder);
    uint64_t due_ns; /* 0 while it is not set */
    void *timer;     /* the host's */
};

struct directory_host {
    uint64_t incarnation;
    uint64_t timeout_ns; /* `node_timeout` */

    uint64_t (*now_ns)(struct directory_host *host);
    uint64_t (*unix_ms)(struct directory_host *host);
    /* Replaces the time at which the host calls reminder_ring() with `reminder->due_ns`. */
    void (*schedule)(struct directory_host *host, struct reminder *reminder);
    void (*log)(struct directory_host *host, enum log_level level, const void *kind,
                const char *line);
    void (*probe)(struct directory_host *host, const char *address, probe_done *done,
                  void *context);
    /* To a member's directory_told(). False means that its link is not up. */
    bool (*tell)(struct directory_host *host, uint32_t node, const void *bytes, size_t size);
    uint32_t (*handle_counter)(struct directory_host *host);
};

static inline void reminder_set(struct directory_host *host, struct reminder *reminder,
                                uint64_t due_ns)
{
    if (reminder->due_ns != 0 && reminder->due_ns <= due_ns)
        return;
    reminder->due_ns = MAX_OF(due_ns, 1);
    host->schedule(host, reminder);
}

static inline void reminder_ring(struct reminder *reminder)
{
    reminder->due_ns = 0;
    reminder->ring(reminder);
}

/* Where a log begins that knows of no earlier one, so that revisions rise across restarts. */
static inline uint64_t first_revision(struct directory_host *host)
{
    return host->unix_ms(host) << 16;
}

void directory_log(struct directory_host *host, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3);

#endif
