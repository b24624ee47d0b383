/* A priority queue, smallest key first, from which any item can be removed. It owns no item and
 * has no lock. All zero is an empty heap, and an item that is in none. */
#ifndef NODE_BASE_HEAP_H
#define NODE_BASE_HEAP_H
#include "node/base/base.h"

struct heap_item {
    uint32_t position; /* counted from 1 */
};

struct heap_entry {
    uint64_t key;
    struct heap_item *item;
};

struct heap {
    struct heap_entry *entries;
    uint32_t count, capacity;
};

static inline bool heap_holds(const struct heap_item *item)
{
    return item->position != 0;
}

/* UINT64_MAX when it is empty. */
static inline uint64_t heap_first_key(const struct heap *heap)
{
    return heap->count ? heap->entries[0].key : UINT64_MAX;
}

void heap_insert(struct heap *heap, struct heap_item *item, uint64_t key);
void heap_remove(struct heap *heap, struct heap_item *item);
/* Removes the first item if its key is at most `limit`; otherwise gives NULL. */
struct heap_item *heap_take(struct heap *heap, uint64_t limit);
void heap_free(struct heap *heap);

#endif
