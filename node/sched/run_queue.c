#include "node/sched/run_queue.h"

/* Tasks on their way between queues. */
struct batch {
    struct task *first, *last;
    size_t length;
    uint64_t cost_ns;
};

static inline void append(struct run_queue *queue, struct batch batch)
{
    batch.last->next = NULL;
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = batch.first;
    queue->last = batch.last;
    SOLE_WRITER_ADD(&queue->length, batch.length);
    SOLE_WRITER_ADD(&queue->cost_ns, batch.cost_ns);
    pthread_mutex_unlock(&queue->lock);
}

static inline struct batch take(struct run_queue *queue, size_t most)
{
    struct batch batch = {0};
    if (run_queue_length(queue) == 0)
        return batch;
    pthread_mutex_lock(&queue->lock);
    batch.first = queue->first;
    for (; queue->first && batch.length < most; batch.length++) {
        batch.last = queue->first;
        batch.cost_ns += batch.last->cost_ns;
        queue->first = batch.last->next;
    }
    SOLE_WRITER_ADD(&queue->length, -batch.length);
    SOLE_WRITER_ADD(&queue->cost_ns, -batch.cost_ns);
    pthread_mutex_unlock(&queue->lock);
    return batch;
}

void run_queue_init(struct run_queue *queue)
{
    *queue = (struct run_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
}

void run_queue_push(struct run_queue *queue, struct task *task)
{
    append(queue, (struct batch){task, task, 1, task->cost_ns});
}

struct task *run_queue_pop(struct run_queue *queue)
{
    return take(queue, 1).first;
}

bool run_queue_move(struct run_queue *from, struct run_queue *to, size_t most)
{
    struct batch batch = take(from, most);
    if (batch.length > 0)
        append(to, batch);
    return batch.length > 0;
}
