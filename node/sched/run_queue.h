/* Tasks in the order that they were queued. Any thread. Each worker has a queue of its own, whose
 * lock no other thread takes but to steal. */
#ifndef NODE_SCHED_RUN_QUEUE_H
#define NODE_SCHED_RUN_QUEUE_H
#include "node/sched/task.h"

#include <pthread.h>

struct run_queue {
    pthread_mutex_t lock;
    struct task *first, *last;
    /* Written under the lock, and read without it. */
    _Atomic size_t length;
    _Atomic uint64_t cost_ns; /* the sum of the tasks' forecasts */
};

void run_queue_init(struct run_queue *queue);
void run_queue_push(struct run_queue *queue, struct task *task);
/* NULL means empty. */
struct task *run_queue_pop(struct run_queue *queue);
/* Moves up to `most` of the oldest tasks, and returns whether there were any. */
bool run_queue_move(struct run_queue *from, struct run_queue *to, size_t most);

static inline size_t run_queue_length(const struct run_queue *queue)
{
    return RELAXED_LOAD(&queue->length);
}

#endif
