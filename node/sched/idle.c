/* The scheduler: an idle worker's side.
 *
 * A worker with no tasks searches the queues, for a moment longer if its last few waits were
 * short. Then it rests: in the loop if nobody else is on it, and otherwise on its semaphore.
 *
 * A task must not be left in the shared queue while all rest. The thread that pushes one then
 * reads `searching`, `parked_count` and `loop_blocked`; a worker writes those and then reads the
 * queue. Each side puts an atomic update of `searching` between its two steps, so at least one
 * sees the other. A worker's own queue needs no such care, for its owner is awake. */
#include "node/sched/worker.h"

#include "node/base/clock.h"
#include "node/base/release.h"
#include "node/sched/alarm.h"

#include <sched.h>

enum {
    /* A wait is short when spinning through it costs little more than a sleep and a wake-up. */
    SHORT_WAIT_NS = 80 * NS_PER_US,
    /* So many short waits in a row earn a spin. Each spin that fails doubles the number, for it
     * may have kept the very thread that it was waiting for off the core. */
    FEWEST_WAITS_TO_SPIN = 4,
    MOST_WAITS_TO_SPIN = 512,
    OFFER_CORE_NS = 12 * NS_PER_US,
    CORE_TAKEN_NS = 3 * NS_PER_US,
    STEAL_BATCH = 128,
};

/* The caller holds the lock, and `worker` is parked. It wakes as a searcher. */
static void unpark(struct worker *worker)
{
    list_remove(&worker->parked);
    scheduler.asleep_count--;
    scheduler.searching++;
    uv_sem_post(&worker->doorbell);
}

NEVER_INLINE void idle_wake_one(void)
{
    if (scheduler.searching > 0)
        return;
    if (scheduler.parked_count > 0) {
        pthread_mutex_lock(&scheduler.lock);
        bool found = !list_is_empty(&scheduler.parked);
        if (found) {
            scheduler.parked_count--;
            unpark(CONTAINER_OF(scheduler.parked.previous, struct worker, parked));
        }
        pthread_mutex_unlock(&scheduler.lock);
        if (found)
            return;
    }
    if (scheduler.loop_blocked && atomic_exchange(&scheduler.loop_blocked, false))
        loop_interrupt();
}

void idle_wake_for_shared(void)
{
    atomic_fetch_add(&scheduler.searching, 0);
    idle_wake_one();
}

void idle_set_on_duty(unsigned count)
{
    pthread_mutex_lock(&scheduler.lock);
    scheduler.on_duty = count;
    LIST_EACH (link, &scheduler.spares) {
        struct worker *worker = CONTAINER_OF(link, struct worker, parked);
        if (!worker_is_spare(worker))
            unpark(worker);
    }
    pthread_mutex_unlock(&scheduler.lock);
    for (unsigned i = scheduler.count; i < count; i++)
        worker_add();
}

void idle_trim_memory(void)
{
    for (unsigned i = 0, count = scheduler.count; i < count; i++)
        scheduler.workers[i]->should_trim = true;
    pthread_mutex_lock(&scheduler.lock);
    scheduler.parked_count = 0;
    LIST_EACH (link, &scheduler.parked)
        unpark(CONTAINER_OF(link, struct worker, parked));
    LIST_EACH (link, &scheduler.spares)
        unpark(CONTAINER_OF(link, struct worker, parked));
    pthread_mutex_unlock(&scheduler.lock);
    loop_interrupt();
}

static bool steal(struct worker *worker)
{
    if (worker_has_tasks(worker) || run_queue_move(&scheduler.shared, &worker->queue, STEAL_BATCH))
        return true;
    for (unsigned i = 1, count = scheduler.count; i <= count; i++) {
        struct run_queue *victim = &scheduler.workers[(worker->index + i) % count]->queue;
        size_t half = (run_queue_length(victim) + 1) / 2;
        if (half > 0 && run_queue_move(victim, &worker->queue, MIN_OF(half, STEAL_BATCH)))
            return true;
    }
    return false;
}

/* Returns whether another thread took the core. The kernel tends to wake a process on the core of
 * the one that wrote to it, and parts the two only when it sees that both want to run. */
static bool offer_core(struct worker *worker, uint64_t now_ns)
{
    sched_yield();
    return stopwatch_read(&worker->watch) - now_ns > CORE_TAKEN_NS;
}

static bool spin(struct worker *worker)
{
    uint64_t began_ns = worker->now_ns, now_ns = began_ns;
    for (unsigned round = 0; now_ns - began_ns < SHORT_WAIT_NS; round++) {
        if (worker->shares_core || (now_ns - began_ns > OFFER_CORE_NS && round % 8 == 0))
            worker->shares_core = offer_core(worker, now_ns);
        if (loop_try_acquire()) {
            loop_poll(round);
            loop_release();
        }
        if (steal(worker))
            return true;
        now_ns = stopwatch_read(&worker->watch);
    }
    return false;
}

/* Whether any task is waiting, once this worker's rest has been announced. */
static bool work_is_waiting(void)
{
    atomic_fetch_add(&scheduler.searching, 0);
    for (unsigned i = 0, count = scheduler.count; i < count; i++) {
        if (run_queue_length(&scheduler.workers[i]->queue) > 0)
            return true;
    }
    return run_queue_length(&scheduler.shared) > 0;
}

bool idle_all_but_one(void)
{
    return scheduler.asleep_count + 1 >= scheduler.count;
}

static bool may_block(void *worker)
{
    scheduler.loop_blocked = true;
    return !worker_has_tasks(worker) && !work_is_waiting();
}

static void rest_in_loop(struct worker *worker)
{
    loop_turn(may_block, worker);
    scheduler.loop_blocked = false;
    if (scheduler.virtual_time)
        alarms_note_idle(!worker_has_tasks(worker) && idle_all_but_one() && !work_is_waiting());
    loop_release();
}

/* Returns as a searcher. */
static void park(struct worker *worker)
{
    pthread_mutex_lock(&scheduler.lock);
    bool spare = worker_is_spare(worker);
    list_append(spare ? &scheduler.spares : &scheduler.parked, &worker->parked);
    scheduler.asleep_count++;
    if (!spare) {
        scheduler.parked_count++;
        if (work_is_waiting() || !loop_is_acquired()) {
            scheduler.parked_count--;
            unpark(worker);
        }
    }
    pthread_mutex_unlock(&scheduler.lock);
    /* This one may have been woken for a task, or have been the last on the loop. */
    if (spare)
        idle_wake_for_shared();
    uv_sem_wait(&worker->doorbell);
}

static void learn_from_wait(struct worker *worker, bool spun, bool was_short)
{
    /* One hiccup does not end a long conversation. */
    worker->short_waits = was_short ? MIN_OF(worker->short_waits + 1, 2 * MOST_WAITS_TO_SPIN)
                                    : worker->short_waits / 8;
    if (spun)
        worker->waits_to_spin = was_short
                                    ? worker->waits_to_spin / 2
                                    : MIN_OF(worker->waits_to_spin * 2 + 1, MOST_WAITS_TO_SPIN);
}

void idle_until_work(struct worker *worker)
{
    uint64_t began_ns = worker->now_ns;
    bool spins = worker->short_waits >= worker->waits_to_spin + FEWEST_WAITS_TO_SPIN;
    scheduler.searching++;
    for (bool may_spin = spins;; may_spin = false) {
        bool spare = worker_is_spare(worker);
        bool found = !spare && (steal(worker) || (may_spin && spin(worker)));
        scheduler.searching--;
        if (found)
            break;
        if (UNLIKELY(worker->should_trim) && atomic_exchange(&worker->should_trim, false))
            release_this_thread();
        if (spare || !loop_try_acquire()) {
            park(worker);
            continue;
        }
        rest_in_loop(worker);
        if (worker_has_tasks(worker))
            break;
        scheduler.searching++;
    }
    /* Those who saw this worker searching woke no other. */
    if (RELAXED_LOAD(&worker->queue.cost_ns) > SHORT_WAIT_NS ||
        run_queue_length(&scheduler.shared) > 0)
        idle_wake_one();
    worker->now_ns = stopwatch_read(&worker->watch);
    learn_from_wait(worker, spins, worker->now_ns - began_ns < SHORT_WAIT_NS);
}
