#include "node/base/cell.h"

#include <pthread.h>
#include <string.h>

enum {
    BATCH_BYTES = CELL_BATCH * sizeof(void *),
    /* A mebibyte of cells, which is twice what a crowded mailbox holds. */
    DEPOT_BATCHES = 128,
};

_Thread_local struct cell_stock cell_stock;

/* Batches on their way from threads that free more than they take to those that take more. */
static struct {
    pthread_mutex_t lock;
    _Atomic unsigned count; /* read as a hint without the lock */
    void *batches[DEPOT_BATCHES][CELL_BATCH];
} depot = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool withdraw_batch(struct cell_stock *empty)
{
    if (RELAXED_LOAD(&depot.count) == 0)
        return false;
    pthread_mutex_lock(&depot.lock);
    if (depot.count > 0) {
        memcpy(empty->cells, depot.batches[--depot.count], BATCH_BYTES);
        empty->count = CELL_BATCH;
    }
    pthread_mutex_unlock(&depot.lock);
    return empty->count > 0;
}

static void free_down_to(struct cell_stock *stock, unsigned count)
{
    while (stock->count > count)
        free(stock->cells[--stock->count]);
}

static void deposit_batch(struct cell_stock *full)
{
    pthread_mutex_lock(&depot.lock);
    if (depot.count < DEPOT_BATCHES) {
        memcpy(depot.batches[depot.count++], full->cells + CELL_BATCH, BATCH_BYTES);
        full->count = CELL_BATCH;
    }
    pthread_mutex_unlock(&depot.lock);
    free_down_to(full, CELL_BATCH);
}

void cell_open_stock(void)
{
#ifndef __SANITIZE_ADDRESS__ /* which has to see every free */
    cell_stock.capacity = COUNT_OF(cell_stock.cells);
#endif
}

void cell_trim(void)
{
    do
        free_down_to(&cell_stock, 0);
    while (withdraw_batch(&cell_stock));
}

NEVER_INLINE void *cell_new_slowly(void)
{
    struct cell_stock *stock = &cell_stock;
    if (stock->capacity > 0 && withdraw_batch(stock))
        return stock->cells[--stock->count];
    return must_alloc(CELL_BYTES);
}

NEVER_INLINE void cell_free_slowly(void *cell)
{
    free(cell);
    if (cell_stock.capacity > 0)
        deposit_batch(&cell_stock);
}
