#include "node/base/clock.h"

#include "node/base/base.h"

#include <stdatomic.h>
#include <time.h>

#define CPU_GUESS_NS (50 * NS_PER_US)

static uint64_t start_time;
/* Added to the monotonic clock, modulo 2^64, it gives the time since `start_time`. */
static uint64_t program_offset_ns;
static _Atomic uint64_t skipped_ns;
static _Atomic int64_t reached_cs;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void clock_init(void)
{
    uint64_t wall_ns = read_clock(CLOCK_REALTIME);
    start_time = wall_ns / NS_PER_S;
    program_offset_ns = wall_ns % NS_PER_S - clock_now_ns();
}

uint64_t clock_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_program_ns(void)
{
    return clock_now_ns() + program_offset_ns + clock_skipped_ns();
}

uint64_t clock_program_cs(void)
{
    uint64_t coarse_ns =
        read_clock(CLOCK_MONOTONIC_COARSE) + program_offset_ns + clock_skipped_ns();
    /* Just after the start it may lag to below zero. */
    int64_t coarse_cs = (int64_t)coarse_ns / (int64_t)NS_PER_CS;
    return (uint64_t)MAX_OF(coarse_cs, atomic_load_explicit(&reached_cs, memory_order_relaxed));
}

void clock_reach(uint64_t program_ns)
{
    int64_t cs = (int64_t)(program_ns / NS_PER_CS), known = reached_cs;
    while (known < cs && !atomic_compare_exchange_weak(&reached_cs, &known, cs))
        continue;
}

void clock_skip(uint64_t ns)
{
    skipped_ns += ns;
}

uint64_t clock_skipped_ns(void)
{
    return atomic_load_explicit(&skipped_ns, memory_order_relaxed);
}

uint64_t clock_start_time(void)
{
    return start_time;
}

uint64_t clock_thread_cpu_ns(void)
{
    /* The kernel's figure costs a system call, so for a moment after it the thread counts as
     * running. */
    static _Thread_local uint64_t asked_ns, answer_ns, latest_ns;
    uint64_t now_ns = clock_now_ns();
    if (now_ns - asked_ns > CPU_GUESS_NS) {
        answer_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
        asked_ns = now_ns;
    }
    if (latest_ns < answer_ns + (now_ns - asked_ns))
        latest_ns = answer_ns + (now_ns - asked_ns);
    return latest_ns;
}
