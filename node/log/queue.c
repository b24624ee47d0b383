#include "node/log/queue.h"

#include "node/log/repeats.h"
#include "node/sched/loop.h"
#include "node/service/handle.h"
#include "node/service/pressure.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

/* After a batch the thread naps this long, in which only a crowd wakes it. So a stream of lines
 * costs its writers no system call. */
#define NAP_NS NS_PER_MS
#define STALL_MS 1000

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_written;
    const struct log_sink *sink;
    struct buffer lines; /* each a struct log_line, its name and its text */
    struct repeats repeats;
    uint64_t next_expiry_ns;
    uint64_t added, written, dropped; /* in lines */
    bool asleep, must_reopen;

    struct valve valve;
    bool holding;  /* the valve may hold services */
    bool watching; /* the loop looks for a stall */
    bool stalled;
    _Atomic uint64_t progress; /* lines that the sink has taken */
} queue = {
    /* It is held for one copy, which takes far less time than going to sleep. */
    .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    .has_work = PTHREAD_COND_INITIALIZER,
    .has_written = PTHREAD_COND_INITIALIZER,
};

/* Under the lock, as are the functions below unless they take it. False at the deadline. */
static bool wait_until(pthread_cond_t *condition, uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX)
        return pthread_cond_wait(condition, &queue.lock) == 0;
    uint64_t now_ns = clock_now_ns();
    if (now_ns >= deadline_ns)
        return false;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    uint64_t end_ns = (uint64_t)end.tv_nsec + deadline_ns - now_ns;
    end.tv_sec += (time_t)(end_ns / NS_PER_S);
    end.tv_nsec = (long)(end_ns % NS_PER_S);
    return pthread_cond_clockwait(condition, &queue.lock, CLOCK_MONOTONIC, &end) == 0;
}

static void wake_thread(void)
{
    queue.asleep = false;
    pthread_cond_signal(&queue.has_work);
}

static void append(const struct log_line *line)
{
    buffer_append(&queue.lines, line, sizeof *line);
    buffer_append(&queue.lines, line->name, line->name_size);
    buffer_append(&queue.lines, line->text, line->text_size);
    queue.added++;
}

/* ---- Pausing */

static void open_valve(void)
{
    if (queue.holding)
        valve_open(&queue.valve);
    queue.holding = false;
}

static uv_timer_t stall_timer;
static uint64_t progress_seen; /* on the loop */

static void look_for_stall(uv_timer_t *timer)
{
    pthread_mutex_lock(&queue.lock);
    uint64_t progress = atomic_load_explicit(&queue.progress, memory_order_relaxed);
    if (queue.holding && progress == progress_seen) {
        queue.stalled = true;
        open_valve();
    }
    progress_seen = progress;
    queue.watching = queue.holding;
    if (!queue.watching)
        uv_timer_stop(timer);
    pthread_mutex_unlock(&queue.lock);
}

static void start_watching(struct loop_job *job)
{
    if (!stall_timer.loop)
        uv_timer_init(loop_uv(), &stall_timer);
    progress_seen = atomic_load_explicit(&queue.progress, memory_order_relaxed);
    uv_timer_start(&stall_timer, look_for_stall, STALL_MS, STALL_MS);
}

static bool hold(struct service *from)
{
    static struct loop_job watch = {.run = start_watching};
    if (!queue.sink || queue.stalled || !valve_hold(&queue.valve, from))
        return false;
    queue.holding = true;
    if (!queue.watching)
        loop_post(&watch);
    queue.watching = true;
    return true;
}

bool log_queue_add(const struct log_line *line, struct service *from, const void *kind)
{
    pthread_mutex_lock(&queue.lock);
    if (queue.lines.size >= LOG_LIMIT_BYTES)
        queue.dropped++;
    else if (!kind || repeats_admit(&queue.repeats, kind, line, clock_now_ns()))
        append(line);
    if (kind)
        queue.next_expiry_ns = 0; /* for the thread to work out again */
    bool crowded = queue.lines.size >= LOG_CROWDED_BYTES;
    if (queue.asleep || crowded)
        wake_thread();
    bool held = crowded && hold(from);
    pthread_mutex_unlock(&queue.lock);
    return held;
}

/* ---- The thread */

static void append_dropped_count(void)
{
    char text[128];
    struct log_line line = {.name = "-",
                            .name_size = 1,
                            .text = text,
                            .node = (uint8_t)handle_this_node(),
                            .level = LOG_LEVEL_ERROR};
    clock_gettime(CLOCK_REALTIME, &line.time);
    line.text_size = (uint32_t)snprintf(
        text, sizeof text, "%" PRIu64 " log lines were dropped: %d MiB were waiting to be written",
        queue.dropped, LOG_LIMIT_BYTES >> 20);
    queue.dropped = 0;
    append(&line);
}

/* Not under the lock. */
static void write_batch(const struct buffer *batch)
{
    for (size_t at = 0; at < batch->size;) {
        struct log_line line;
        memcpy(&line, batch->bytes + at, sizeof line);
        line.name = batch->bytes + at + sizeof line;
        line.text = line.name + line.name_size;
        at += sizeof line + line.name_size + line.text_size;
        queue.sink->take(&line);
        uint64_t progress = atomic_load_explicit(&queue.progress, memory_order_relaxed);
        atomic_store_explicit(&queue.progress, progress + 1, memory_order_relaxed);
    }
    queue.sink->flush();
}

static void await_work(void)
{
    if (queue.lines.size < LOG_CROWDED_BYTES && !queue.must_reopen)
        wait_until(&queue.has_work, clock_now_ns() + NAP_NS);
    for (;;) {
        uint64_t now_ns = clock_now_ns();
        if (now_ns >= queue.next_expiry_ns)
            queue.next_expiry_ns = repeats_expire(&queue.repeats, now_ns, append);
        queue.asleep = queue.lines.size == 0 && !queue.must_reopen;
        if (!queue.asleep)
            return;
        wait_until(&queue.has_work, queue.next_expiry_ns);
    }
}

static void *run_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "log");
    struct buffer spare = {0};
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        await_work();
        if (queue.dropped > 0)
            append_dropped_count();
        struct buffer batch = queue.lines;
        queue.lines = spare;
        uint64_t added = queue.added;
        bool must_reopen = queue.must_reopen;
        queue.must_reopen = queue.stalled = false;
        open_valve();
        pthread_mutex_unlock(&queue.lock);

        if (must_reopen)
            queue.sink->reopen();
        write_batch(&batch);
        if (batch.capacity > (size_t)4 * LOG_CROWDED_BYTES)
            buffer_free(&batch);
        spare = batch;
        spare.size = 0;

        pthread_mutex_lock(&queue.lock);
        queue.written = added;
        pthread_cond_broadcast(&queue.has_written);
    }
    return NULL;
}

void log_queue_start(const struct log_sink *sink)
{
    pthread_mutex_lock(&queue.lock);
    valve_init(&queue.valve);
    queue.sink = sink;
    pthread_mutex_unlock(&queue.lock);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, NULL) != 0)
        out_of_memory(0);
    pthread_detach(thread);
}

void log_queue_reopen(void)
{
    pthread_mutex_lock(&queue.lock);
    queue.must_reopen = true;
    wake_thread();
    pthread_mutex_unlock(&queue.lock);
}

void log_queue_sum_up_repeats(void)
{
    pthread_mutex_lock(&queue.lock);
    repeats_expire(&queue.repeats, UINT64_MAX, append);
    wake_thread();
    pthread_mutex_unlock(&queue.lock);
}

void log_queue_drain(uint64_t deadline_ns)
{
    pthread_mutex_lock(&queue.lock);
    uint64_t wanted = queue.added;
    wake_thread();
    while (queue.sink && queue.written < wanted && wait_until(&queue.has_written, deadline_ns))
        continue;
    pthread_mutex_unlock(&queue.lock);
}
