/* clock_now_ns() for one thread that reads it all the time. Between readings of the real clock it
 * goes by the processor's counter, which costs less than half as much. It never goes back. */
#ifndef NODE_SCHED_STOPWATCH_H
#define NODE_SCHED_STOPWATCH_H
#include "node/base/base.h"
#include "node/base/clock.h"

/* All zero is ready for use. */
struct stopwatch {
    uint64_t now_ns; /* the last reading */
    uint64_t set_ns, set_ticks;
    uint64_t first_ns, first_ticks;
    uint64_t trusted_ticks; /* so many after being set, it is set again */
    double ns_per_tick;
};

static inline uint64_t stopwatch_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return clock_now_ns();
#endif
}

void stopwatch_set(struct stopwatch *watch);

static inline uint64_t stopwatch_read(struct stopwatch *watch)
{
    /* A counter that has jumped, either way, is not trusted. */
    uint64_t ticks = stopwatch_ticks() - watch->set_ticks;
    if (UNLIKELY(ticks >= watch->trusted_ticks))
        stopwatch_set(watch);
    else
        watch->now_ns =
            MAX_OF(watch->now_ns, watch->set_ns + (uint64_t)(int64_t)((double)(int64_t)ticks *
                                                                      watch->ns_per_tick));
    return watch->now_ns;
}

#endif
