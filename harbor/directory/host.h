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
struct alarm {
    void (*ring)(struct alarm *alarm);
    uint64_t due_ns; /* 0 while it is not set */
    void *timer;     /* the host's */
};

struct directory_host {
    uint64_t incarnation;
    uint64_t timeout_ns; /* `node_timeout` */

    uint64_t (*now_ns)(struct directory_host *host);
    uint64_t (*unix_ms)(struct directory_host *host);
    /* Replaces the time at which the host calls alarm_ring() with `alarm->due_ns`. */
    void (*schedule)(struct directory_host *host, struct alarm *alarm);
    void (*log)(struct directory_host *host, enum log_level level, const char *line);
    void (*probe)(struct directory_host *host, const char *address, probe_done *done,
                  void *context);
    /* To a member's directory_told(). False means that its link is not up. */
    bool (*tell)(struct directory_host *host, uint32_t node, const void *bytes, size_t size);
    uint32_t (*handle_counter)(struct directory_host *host);
};

static inline void alarm_set(struct directory_host *host, struct alarm *alarm, uint64_t due_ns)
{
    if (alarm->due_ns != 0 && alarm->due_ns <= due_ns)
        return;
    alarm->due_ns = MAX_OF(due_ns, 1);
    host->schedule(host, alarm);
}

static inline void alarm_ring(struct alarm *alarm)
{
    alarm->due_ns = 0;
    alarm->ring(alarm);
}

/* Where a log begins that knows of no earlier one, so that revisions rise across restarts. */
static inline uint64_t first_revision(struct directory_host *host)
{
    return host->unix_ms(host) << 16;
}

void directory_log(struct directory_host *host, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3);

#endif
