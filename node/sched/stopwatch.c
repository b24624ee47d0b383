#include "node/sched/stopwatch.h"

#define TRUSTED_NS (50 * NS_PER_US)
/* The rate is taken over at least the first and at most the second, so that it is exact and yet
 * recovers from a jump of the counter. */
#define SHORTEST_BASE_NS (10 * NS_PER_MS)
#define LONGEST_BASE_NS NS_PER_S

NEVER_INLINE void stopwatch_set(struct stopwatch *watch)
{
    watch->set_ns = clock_now_ns();
    watch->set_ticks = stopwatch_ticks();
    watch->now_ns = MAX_OF(watch->now_ns, watch->set_ns);
    uint64_t base_ns = watch->set_ns - watch->first_ns;
    if (watch->first_ns && base_ns >= SHORTEST_BASE_NS && watch->set_ticks > watch->first_ticks) {
        watch->ns_per_tick = (double)base_ns / (double)(watch->set_ticks - watch->first_ticks);
        watch->trusted_ticks = (uint64_t)(TRUSTED_NS / watch->ns_per_tick);
    }
    if (!watch->first_ns || base_ns > LONGEST_BASE_NS) {
        watch->first_ns = watch->set_ns;
        watch->first_ticks = watch->set_ticks;
    }
}
