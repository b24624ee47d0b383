/* The thread that keeps the node going when workers do not. It shares out the tasks of a worker
 * that is held up in one run, puts spare workers on duty in its place, and turns the loop when
 * nobody has. It sleeps while the node is idle. */
#include "node/sched/worker.h"

#include "node/base/clock.h"

#include <signal.h>

enum {
    SHORTEST_TICK_MS = 2,
    LONGEST_TICK_MS = 16,
    HELD_NS = 1 * NS_PER_MS,
    /* Past this, a worker is replaced even though that makes more than `thread` run. */
    STUCK_NS = 20 * NS_PER_MS,
    SPARE_STAYS_NS = 200 * NS_PER_MS,
    SPELL_TICKS = 100,
    LULL_TICKS = 40,
};

static uv_sem_t doorbell;
static _Atomic bool work_was_done;

void watchdog_wake(void)
{
    if (!work_was_done)
        work_was_done = true;
    if (scheduler.watchdog_asleep && atomic_exchange(&scheduler.watchdog_asleep, false))
        uv_sem_post(&doorbell);
}

/* Whether it has used the CPU since `seen_cpu_ns` was last set. */
static bool is_computing(const struct worker *worker, uint64_t *seen_cpu_ns)
{
    clockid_t clock;
    struct timespec used;
    if (pthread_getcpuclockid(worker->thread, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return false;
    uint64_t before_ns = *seen_cpu_ns;
    *seen_cpu_ns = (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
    return before_ns != 0 && *seen_cpu_ns != before_ns;
}

void scheduler_signal_computing(bool (*wanted)(uint32_t label))
{
    for (unsigned i = 0, count = scheduler.count; i < count; i++) {
        struct worker *worker = scheduler.workers[i];
        if (is_computing(worker, &worker->sampled_cpu_ns) && wanted(RELAXED_LOAD(&worker->label)))
            pthread_kill(worker->thread, SIGURG);
    }
}

uint64_t scheduler_running_since(uint32_t label)
{
    for (unsigned i = 0, count = scheduler.count; i < count; i++) {
        if (RELAXED_LOAD(&scheduler.workers[i]->label) == label)
            return RELAXED_LOAD(&scheduler.workers[i]->run_began_ns);
    }
    return 0;
}

static void relieve(struct worker *worker, uint64_t held_ns)
{
    if (worker_share_tasks(worker))
        idle_wake_for_shared();
    bool computing = is_computing(worker, &worker->seen_cpu_ns);
    uint32_t label = RELAXED_LOAD(&worker->label);
    if (label && scheduler.options.overrun(label, held_ns, &worker->overrun_note) && computing)
        pthread_kill(worker->thread, SIGURG);
}

/* Returns whether any worker is in a run. */
static bool inspect_workers(uint64_t now_ns)
{
    static uint64_t spares_needed_ns;
    unsigned wanted = scheduler.options.cores;
    unsigned quick_spares = scheduler.options.threads - scheduler.options.cores;
    bool busy = false;
    for (unsigned i = 0, count = scheduler.count; i < count; i++) {
        struct worker *worker = scheduler.workers[i];
        uint64_t began_ns = RELAXED_LOAD(&worker->run_began_ns);
        busy |= began_ns != 0;
        if (began_ns == 0 || began_ns + HELD_NS > now_ns)
            continue;
        if (worker->seen_run_ns != began_ns)
            worker->seen_cpu_ns = worker->overrun_note = 0;
        worker->seen_run_ns = began_ns;
        relieve(worker, now_ns - began_ns);
        if (i < wanted && now_ns - began_ns > STUCK_NS) {
            wanted++;
        } else if (i < wanted && quick_spares > 0) {
            wanted++;
            quick_spares--;
        }
    }
    wanted = MIN_OF(wanted, SCHEDULER_MAX_WORKERS);
    if (wanted >= scheduler.on_duty)
        spares_needed_ns = now_ns;
    if (wanted > scheduler.on_duty || now_ns - spares_needed_ns > SPARE_STAYS_NS)
        idle_set_on_duty(wanted);
    return busy;
}

static void inspect_loop(uint64_t now_ns)
{
    if (loop_turned_ns() + HELD_NS > now_ns || loop_is_acquired())
        return;
    if (scheduler.parked_count == 0 && loop_try_acquire()) {
        loop_turn(NULL, NULL);
        loop_release();
    }
    /* Also for a worker that has parked because this thread was on the loop. */
    idle_wake_for_shared();
}

static bool node_is_idle(void)
{
    return scheduler.on_duty == scheduler.options.cores && scheduler.loop_blocked &&
           idle_all_but_one();
}

static void sleep_until_work(void)
{
    /* watchdog_wake() writes and reads these two in the opposite order. */
    scheduler.watchdog_asleep = true;
    if (!work_was_done || !atomic_exchange(&scheduler.watchdog_asleep, false))
        uv_sem_wait(&doorbell);
}

/* Memory goes back once a spell of work is followed by a lull. Returns whether that is yet to come.
 */
static bool trim_after_work(bool busy)
{
    static unsigned busy_ticks, quiet_ticks;
    busy_ticks += busy;
    quiet_ticks = busy ? 0 : quiet_ticks + 1;
    if (busy_ticks >= SPELL_TICKS && quiet_ticks >= LULL_TICKS) {
        idle_trim_memory();
        busy_ticks = 0;
    }
    return busy_ticks >= SPELL_TICKS;
}

static void watch(void *argument)
{
    for (unsigned tick_ms = SHORTEST_TICK_MS;;) {
        uv_sleep(tick_ms);
        uint64_t now_ns = clock_now_ns();
        bool worked = atomic_exchange(&work_was_done, false);
        bool busy = inspect_workers(now_ns);
        inspect_loop(now_ns);
        tick_ms = busy ? SHORTEST_TICK_MS : MIN_OF(tick_ms * 2, LONGEST_TICK_MS);
        bool holds_memory = huge_expire(now_ns);
        if (!trim_after_work(busy) && !holds_memory && !busy && !worked && node_is_idle()) {
            sleep_until_work();
            tick_ms = SHORTEST_TICK_MS;
        }
    }
}

void watchdog_start(void)
{
    uv_thread_t thread;
    uv_sem_init(&doorbell, 0);
    huge_set_waker(watchdog_wake);
    if (uv_thread_create(&thread, watch, NULL) != 0)
        out_of_memory(0);
}
