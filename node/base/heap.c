/* Four children to a parent: half the depth of a binary heap, and siblings share a cache line. */
#include "node/base/heap.h"

enum {
    CHILDREN = 4,
    SMALLEST_CAPACITY = 4,
    KEPT_CAPACITY = 1024
};

static void place(struct heap *heap, uint32_t at, struct heap_entry entry)
{
    heap->entries[at] = entry;
    entry.item->position = at + 1;
}

/* Moves the hole at `at` to where `entry` belongs, and fills it. */
static void settle(struct heap *heap, uint32_t at, struct heap_entry entry)
{
    while (at > 0 && entry.key < heap->entries[(at - 1) / CHILDREN].key) {
        place(heap, at, heap->entries[(at - 1) / CHILDREN]);
        at = (at - 1) / CHILDREN;
    }
    for (size_t first; (first = (size_t)at * CHILDREN + 1) < heap->count;) {
        size_t least = first, end = MIN_OF(first + CHILDREN, heap->count);
        for (size_t child = first + 1; child < end; child++) {
            if (heap->entries[child].key < heap->entries[least].key)
                least = child;
        }
        if (entry.key <= heap->entries[least].key)
            break;
        place(heap, at, heap->entries[least]);
        at = (uint32_t)least;
    }
    place(heap, at, entry);
}

static void resize(struct heap *heap, uint32_t capacity)
{
    heap->capacity = capacity;
    heap->entries = must_realloc(heap->entries, capacity * sizeof *heap->entries);
}

void heap_insert(struct heap *heap, struct heap_item *item, uint64_t key)
{
    assert(!heap_holds(item));
    if (heap->count == heap->capacity)
        resize(heap, MAX_OF(heap->capacity * 2, SMALLEST_CAPACITY));
    settle(heap, heap->count++, (struct heap_entry){key, item});
}

void heap_remove(struct heap *heap, struct heap_item *item)
{
    uint32_t at = item->position - 1;
    item->position = 0;
    if (at != --heap->count)
        settle(heap, at, heap->entries[heap->count]);
    if (heap->capacity > KEPT_CAPACITY && heap->count < heap->capacity / 8)
        resize(heap, heap->capacity / 4);
}

struct heap_item *heap_take(struct heap *heap, uint64_t limit)
{
    if (heap->count == 0 || heap->entries[0].key > limit)
        return NULL;
    struct heap_item *first = heap->entries[0].item;
    heap_remove(heap, first);
    return first;
}

void heap_free(struct heap *heap)
{
    free(heap->entries);
    *heap = (struct heap){0};
}
