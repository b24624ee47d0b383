/* The scheduler: a busy worker's side.
 *
 * A task that a worker wakes goes to that worker's `next` slot, so that a call and its reply
 * stay on one core and touch no shared memory. Further ones go to its queue, from which idle
 * workers steal. Other threads use the shared queue.
 *
 * Waking a worker costs both sides microseconds, many times a message. So it is done only for a
 * task that would otherwise wait longer than that, going by how long the tasks ahead of it took
 * before. A forecast can be wrong, and two things bound the harm: each slice ends with a look at
 * what is waiting, and the watchdog takes the tasks of a worker that is held up in one run.
 *
 * Rejected: one queue for all, which every message would write; and waking a worker for each task,
 * which spreads a conversation over cores and makes it several times slower. */
#include "node/sched/worker.h"

#include "node/base/cell.h"
#include "node/base/clock.h"

#include <signal.h>

enum {
    WAKE_COST_NS = 20 * NS_PER_US,
    SLICE_NS = 100 * NS_PER_US,
    /* A busy worker turns the loop this often, and after BUSY_NS asks an idle one to. */
    LOOP_INTERVAL_NS = 250 * NS_PER_US,
    BUSY_NS = 1000 * NS_PER_US,
    LONGEST_FORECAST_NS = 1000 * NS_PER_US,
    SHARED_BATCH = 64,
    /* Lua allows 200 nested C calls, whatever they need. */
    STACK_BYTES = 8 << 20,
};

struct scheduler scheduler;
static _Thread_local struct worker *self;

static NEVER_INLINE void share(struct task *task)
{
    run_queue_push(&scheduler.shared, task);
    idle_wake_for_shared();
}

void task_wake(struct task *task)
{
    struct worker *worker = self;
    if (UNLIKELY(!worker)) {
        share(task);
        return;
    }
    if (UNLIKELY(worker->cost_ns > WAKE_COST_NS) && worker->first_wake_ns == 0)
        worker->first_wake_ns = stopwatch_read(&worker->watch);
    uint64_t wait_ns = worker->tail_ns;
    if (RELAXED_LOAD(&worker->next)) {
        wait_ns += worker->next_cost_ns;
    } else if (LIKELY(wait_ns <= WAKE_COST_NS)) {
        worker->next_cost_ns = task->cost_ns;
        atomic_store_explicit(&worker->next, task, memory_order_release);
        return;
    }
    wait_ns += RELAXED_LOAD(&worker->queue.cost_ns);
    run_queue_push(&worker->queue, task);
    if (wait_ns > WAKE_COST_NS)
        idle_wake_one();
}

void task_defer(struct task *task)
{
    if (UNLIKELY(!self)) {
        share(task);
        return;
    }
    run_queue_push(&self->queue, task);
    if (self->cost_ns > LOOP_INTERVAL_NS)
        idle_wake_one();
}

void task_set_label(uint32_t label)
{
    RELAXED_STORE(&self->label, label);
}

uint64_t task_lap_ns(void)
{
    uint64_t began_ns = self->now_ns;
    self->now_ns = stopwatch_read(&self->watch);
    self->lapped = true;
    return self->now_ns - began_ns;
}

uint64_t task_lap_so_far_ns(void)
{
    return self ? stopwatch_read(&self->watch) - self->now_ns : 0;
}

uint64_t task_lap_began_ns(void)
{
    return self ? self->now_ns : clock_now_ns();
}

bool task_is_overdue(unsigned slices)
{
    return stopwatch_read(&self->watch) - RELAXED_LOAD(&self->run_began_ns) >
           (uint64_t)slices * SLICE_NS;
}

void task_leave_loop_to_others(void)
{
    if (loop_has_favourite() && !loop_is_acquired())
        idle_wake_one();
}

bool task_was_overdue(void)
{
    return self->now_ns - RELAXED_LOAD(&self->run_began_ns) > SLICE_NS;
}

static uint32_t blend(uint32_t forecast_ns, uint64_t measured_ns)
{
    return (uint32_t)(forecast_ns + MIN_OF(measured_ns, LONGEST_FORECAST_NS)) / 2;
}

void task_learn(struct task *task)
{
    const struct worker *worker = self;
    task->cost_ns = blend(task->cost_ns, worker->now_ns - RELAXED_LOAD(&worker->run_began_ns));
    if (worker->first_wake_ns)
        task->tail_ns = blend(task->tail_ns, worker->now_ns - worker->first_wake_ns);
    else
        task->tail_ns = MIN_OF(task->tail_ns, task->cost_ns);
}

static struct task *take_next(struct worker *worker)
{
    /* Acquires from the store in task_wake(), when the watchdog is the caller. */
    return RELAXED_LOAD(&worker->next) ? atomic_exchange(&worker->next, NULL) : NULL;
}

bool worker_share_tasks(struct worker *worker)
{
    struct task *next = take_next(worker);
    if (next)
        run_queue_push(&scheduler.shared, next);
    return run_queue_move(&worker->queue, &scheduler.shared, SIZE_MAX) || next;
}

static void tend_loop(struct worker *worker)
{
    if (loop_is_acquired())
        return;
    if (worker->now_ns > loop_turned_ns() + LOOP_INTERVAL_NS && loop_try_acquire()) {
        loop_turn(NULL, NULL);
        loop_release();
        worker->now_ns = stopwatch_read(&worker->watch);
    }
    if (worker->now_ns - worker->busy_since_ns > BUSY_NS)
        idle_wake_one();
}

/* Lets in whatever a chain of tasks through `next` would keep out. */
static void end_slice(struct worker *worker)
{
    tend_loop(worker);
    run_queue_move(&scheduler.shared, &worker->queue, SHARED_BATCH);
    struct task *next = run_queue_length(&worker->queue) > 0 ? take_next(worker) : NULL;
    if (next)
        run_queue_push(&worker->queue, next);
    if (worker_is_spare(worker) && worker_share_tasks(worker))
        idle_wake_for_shared();
    else if (run_queue_length(&worker->queue) > 1)
        idle_wake_one();
    worker->slice_ends_ns = worker->now_ns + SLICE_NS;
}

static void run(struct worker *worker, struct task *task)
{
    worker->cost_ns = task->cost_ns;
    worker->tail_ns = task->tail_ns;
    worker->first_wake_ns = 0;
    worker->lapped = false;
    if (UNLIKELY(task->cost_ns > WAKE_COST_NS)) {
        bool loop_would_wait = task->cost_ns > LOOP_INTERVAL_NS && !loop_is_acquired();
        if (loop_would_wait || RELAXED_LOAD(&worker->queue.cost_ns) > WAKE_COST_NS)
            idle_wake_one();
    }
    RELAXED_STORE(&worker->run_began_ns, worker->now_ns);
    task->run(task);
    RELAXED_STORE(&worker->run_began_ns, 0);
    RELAXED_STORE(&worker->label, 0);
    worker->cost_ns = worker->tail_ns = 0;
    if (!worker->lapped)
        worker->now_ns = stopwatch_read(&worker->watch);
}

static void work(void *argument)
{
    struct worker *worker = self = argument;
    cell_open_stock();
    worker->now_ns = stopwatch_read(&worker->watch);
    for (;;) {
        if (UNLIKELY(worker->now_ns >= worker->slice_ends_ns) && worker_has_tasks(worker))
            end_slice(worker);
        struct task *task = take_next(worker);
        if (task || (task = run_queue_pop(&worker->queue))) {
            run(worker, task);
            continue;
        }
        idle_until_work(worker);
        worker->busy_since_ns = worker->now_ns;
        worker->slice_ends_ns = worker->now_ns + SLICE_NS;
        watchdog_wake();
    }
}

void worker_add(void)
{
    struct worker *worker = must_zalloc_lines(sizeof *worker);
    worker->index = scheduler.count;
    run_queue_init(&worker->queue);
    list_init(&worker->parked);
    uv_sem_init(&worker->doorbell, 0);
    uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = STACK_BYTES};
    if (uv_thread_create_ex(&worker->thread, &options, work, worker) != 0) {
        free(worker);
        return;
    }
    scheduler.workers[worker->index] = worker;
    scheduler.count++;
}

static void on_signal(int number)
{
    scheduler.options.signalled();
}

void scheduler_start(const struct scheduler_options *options)
{
    scheduler.options = *options;
    run_queue_init(&scheduler.shared);
    pthread_mutex_init(&scheduler.lock, NULL);
    list_init(&scheduler.parked);
    list_init(&scheduler.spares);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    loop_init();
    idle_set_on_duty(options->cores);
    watchdog_start();
}

void scheduler_set_virtual_time(bool on)
{
    scheduler.virtual_time = on;
}
