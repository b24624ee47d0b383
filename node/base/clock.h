/* Time, in nanoseconds. Any thread. */
#ifndef NODE_BASE_CLOCK_H
#define NODE_BASE_CLOCK_H
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_CS UINT64_C(10000000)
#define NS_PER_S UINT64_C(1000000000)

/* Once, before any other thread exists. */
void clock_init(void);

/* Real, monotonic time: for links, leases and the scheduler. */
uint64_t clock_now_ns(void);

/* The time that programs see, counted from the whole second in which the node started. It runs
 * ahead of real time by all that clock_skip() has skipped. */
uint64_t clock_program_ns(void);
void clock_skip(uint64_t ns);
uint64_t clock_skipped_ns(void);

/* clock_program_ns() in centiseconds, and cheaper. It may lag by a tick of the kernel, but is the
 * same for all threads, never goes back, and is never behind a time given to clock_reach(). */
uint64_t clock_program_cs(void);
void clock_reach(uint64_t program_ns);

/* The second in which the node started, as Unix time. */
uint64_t clock_start_time(void);

/* The CPU time of the calling thread, to within 50 µs. It never goes back. */
uint64_t clock_thread_cpu_ns(void);

#endif
