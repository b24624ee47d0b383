#include "node/sched/alarm.h"

#include "node/base/clock.h"
#include "node/sched/worker.h"

/* Virtual time skips only after this much quiet, in which sockets and other threads can answer. */
enum {
    QUIET_MS = 1
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct heap alarms;
static _Atomic uint64_t earliest_ns = UINT64_MAX;
static _Atomic uint64_t blocked_until_ns; /* 0 while the loop is not blocked */

static void unlock(void)
{
    uint64_t first_ns = heap_first_key(&alarms);
    RELAXED_STORE(&earliest_ns, first_ns);
    bool oversleeps = first_ns < blocked_until_ns;
    if (oversleeps)
        blocked_until_ns = 0;
    pthread_mutex_unlock(&lock);
    if (oversleeps)
        loop_interrupt();
}

void alarm_set(struct alarm *alarm, uint64_t deadline_ns)
{
    pthread_mutex_lock(&lock);
    heap_insert(&alarms, &alarm->item, deadline_ns);
    unlock();
}

void alarm_move(struct alarm *alarm, uint64_t deadline_ns)
{
    pthread_mutex_lock(&lock);
    if (heap_holds(&alarm->item)) {
        heap_remove(&alarms, &alarm->item);
        heap_insert(&alarms, &alarm->item, deadline_ns);
    }
    unlock();
}

void alarm_cancel(struct alarm *alarm)
{
    pthread_mutex_lock(&lock);
    if (heap_holds(&alarm->item))
        heap_remove(&alarms, &alarm->item);
    unlock();
}

void alarms_ring_due(void)
{
    uint64_t first_ns = RELAXED_LOAD(&earliest_ns);
    uint64_t now_ns = first_ns == UINT64_MAX ? 0 : clock_program_ns();
    if (first_ns > now_ns && !RELAXED_LOAD(&blocked_until_ns))
        return;
    pthread_mutex_lock(&lock);
    blocked_until_ns = 0;
    for (struct heap_item *item; (item = heap_take(&alarms, now_ns));) {
        struct alarm *alarm = CONTAINER_OF(item, struct alarm, item);
        /* First, so that whoever learns of the alarm finds that its time has come. */
        clock_reach(now_ns);
        alarm->ring(alarm, now_ns);
    }
    unlock();
}

uint64_t alarms_plan_block_ms(void)
{
    pthread_mutex_lock(&lock);
    uint64_t first_ns = heap_first_key(&alarms);
    blocked_until_ns = first_ns;
    pthread_mutex_unlock(&lock);
    if (first_ns == UINT64_MAX)
        return UINT64_MAX;
    uint64_t now_ns = clock_program_ns();
    uint64_t block_ms = first_ns > now_ns ? (first_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS : 0;
    return scheduler.virtual_time ? MIN_OF(block_ms, QUIET_MS) : block_ms;
}

void alarms_note_idle(bool idle)
{
    static uint64_t idle_since_ns;
    uint64_t now_ns = clock_program_ns(), first_ns = RELAXED_LOAD(&earliest_ns);
    if (!idle || idle_since_ns == 0) {
        idle_since_ns = idle ? now_ns : 0;
    } else if (now_ns - idle_since_ns >= QUIET_MS * NS_PER_MS / 2 && first_ns != UINT64_MAX) {
        clock_skip(first_ns > now_ns ? first_ns - now_ns : 0);
        idle_since_ns = 0;
    }
}
