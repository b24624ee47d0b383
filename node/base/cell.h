/* Cells: blocks of one cache line, which most messages fit. Each is a block from malloc, so free()
 * takes one too. Any thread.
 *
 * An allocator passes blocks between threads as a list, and following it costs a cache miss for
 * each block. A thread with a stock passes them as an array, and so can fetch them ahead. */
#ifndef NODE_BASE_CELL_H
#define NODE_BASE_CELL_H
#include "node/base/base.h"

enum {
    CELL_BYTES = CACHE_LINE,
    CELL_BATCH = 128,
    CELL_FETCH_AHEAD = 4,
};

struct cell_stock {
    unsigned count, capacity;
    void *cells[2 * CELL_BATCH];
};

extern _Thread_local struct cell_stock cell_stock;

/* Gives this thread a stock. It must never exit. */
void cell_open_stock(void);

/* Frees this thread's stock, and the cells that no thread has. */
void cell_trim(void);

void *cell_new_slowly(void);
void cell_free_slowly(void *cell);

static inline void *cell_new(void)
{
    struct cell_stock *stock = &cell_stock;
    if (UNLIKELY(stock->count == 0))
        return cell_new_slowly();
    unsigned top = --stock->count;
    if (top >= CELL_FETCH_AHEAD)
        __builtin_prefetch(stock->cells[top - CELL_FETCH_AHEAD], 1);
    return stock->cells[top];
}

static inline void cell_free(void *cell)
{
    struct cell_stock *stock = &cell_stock;
    if (UNLIKELY(stock->count == stock->capacity))
        cell_free_slowly(cell);
    else
        stock->cells[stock->count++] = cell;
}

#endif
