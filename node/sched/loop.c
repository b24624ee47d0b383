#include "node/sched/loop.h"

#include "node/base/clock.h"
#include "node/sched/alarm.h"
#include "node/sched/worker.h"

enum {
    ROUNDS_PER_TURN = 16,
    /* A little more than one whole spin has. */
    MOST_FRUITLESS_READS = 512,
};

static struct {
    uv_loop_t uv;
    uv_async_t interruption;
    uv_prepare_t before_block;
    uv_timer_t block_limit;
    bool (*may_block)(void *context);
    void *context;
    _Atomic(struct loop_reader *) favourite; /* other threads only ask whether there is one */
    unsigned fruitless_reads;
    _Alignas(CACHE_LINE) struct inbox jobs; /* asleep while the loop blocks */
    _Alignas(CACHE_LINE) _Atomic bool acquired;
    _Atomic uint64_t turned_ns;
} loop;

uv_loop_t *loop_uv(void)
{
    return &loop.uv;
}

void loop_interrupt(void)
{
    uv_async_send(&loop.interruption);
}

void loop_post(struct loop_job *job)
{
    if (inbox_push(&loop.jobs, &job->link))
        loop_interrupt();
}

struct call {
    struct loop_job job;
    void (*function)(void *argument);
    void *argument;
    uv_sem_t done;
};

static void run_call(struct loop_job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->function(call->argument);
    uv_sem_post(&call->done);
}

void loop_call(void (*function)(void *argument), void *argument)
{
    struct call call = {.job.run = run_call, .function = function, .argument = argument};
    uv_sem_init(&call.done, 0);
    loop_post(&call.job);
    /* If this is the one worker that is awake, the loop needs another. */
    idle_wake_for_shared();
    uv_sem_wait(&call.done);
    uv_sem_destroy(&call.done);
}

static void run_jobs(void)
{
    for (struct inbox_item *item = inbox_take(&loop.jobs), *next; item; item = next) {
        next = item->next;
        struct loop_job *job = CONTAINER_OF(item, struct loop_job, link);
        job->run(job);
    }
}

/* The timer is there to end the block, and alarms_ring_due() does the rest. */
static void on_block_limit(uv_timer_t *timer)
{
}

/* The callbacks that libuv has run so far in this turn may have made work. */
static void on_before_block(uv_prepare_t *prepare)
{
    if (!loop.may_block)
        return;
    if (!loop.may_block(loop.context) || !inbox_sleep(&loop.jobs)) {
        uv_stop(&loop.uv);
        return;
    }
    uint64_t block_ms = alarms_plan_block_ms();
    if (block_ms != UINT64_MAX)
        uv_timer_start(&loop.block_limit, on_block_limit, block_ms, 0);
}

void loop_turn(bool (*may_block)(void *context), void *context)
{
    loop.may_block = may_block;
    loop.context = context;
    run_jobs();
    uv_run(&loop.uv, may_block ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    if (may_block) {
        inbox_claim(&loop.jobs);
        uv_timer_stop(&loop.block_limit);
    }
    run_jobs();
    alarms_ring_due();
    RELAXED_STORE(&loop.turned_ns, clock_now_ns());
}

void loop_favour(struct loop_reader *reader)
{
    RELAXED_STORE(&loop.favourite, reader);
    loop.fruitless_reads = 0;
}

void loop_forget(const struct loop_reader *reader)
{
    if (loop.favourite == reader)
        RELAXED_STORE(&loop.favourite, NULL);
}

bool loop_has_favourite(void)
{
    return RELAXED_LOAD(&loop.favourite) != NULL;
}

void loop_poll(unsigned round)
{
    struct loop_reader *favourite = RELAXED_LOAD(&loop.favourite);
    if (round % ROUNDS_PER_TURN == 0 || !favourite) {
        loop_turn(NULL, NULL);
        return;
    }
    favourite->read(favourite);
    run_jobs();
    if (++loop.fruitless_reads > MOST_FRUITLESS_READS)
        RELAXED_STORE(&loop.favourite, NULL);
}

bool loop_try_acquire(void)
{
    return !loop.acquired && !atomic_exchange(&loop.acquired, true);
}

void loop_release(void)
{
    loop.acquired = false;
}

bool loop_is_acquired(void)
{
    return loop.acquired;
}

uint64_t loop_turned_ns(void)
{
    return RELAXED_LOAD(&loop.turned_ns);
}

void loop_init(void)
{
    if (uv_loop_init(&loop.uv) != 0 || uv_async_init(&loop.uv, &loop.interruption, NULL) != 0)
        out_of_memory(sizeof loop);
    uv_timer_init(&loop.uv, &loop.block_limit);
    uv_prepare_init(&loop.uv, &loop.before_block);
    uv_prepare_start(&loop.before_block, on_before_block);
}
