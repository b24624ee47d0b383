#include "node/lua/blocks.h"

#include <sodium.h>

/* Blocks start zeroed, so that no padding looks like a pointer, and have a spare word, so that a
 * pointer to the end of one is not also the start of the next. */
static void *allocate_and_list(void *user_data, void *old, size_t old_size, size_t new_size)
{
    struct buffer *list = user_data;
    struct block made = {.size = new_size, .kind = old ? 0 : old_size};
    if (new_size > 0) {
        made.start = must_zalloc(block_padded(new_size) + BLOCK_ALIGNMENT);
        buffer_append(list, &made, sizeof made);
    }
    if (!old)
        return made.start;
    if (made.start)
        memcpy(made.start, old, MIN_OF(old_size, new_size));
    struct block *last = (struct block *)(list->bytes + list->size) - 1, *listed = last;
    while (listed->start != old)
        listed--;
    memmove(listed, listed + 1, (size_t)(last - listed) * sizeof *listed);
    list->size -= sizeof *listed;
    free(old);
    return made.start;
}

lua_State *blocks_new_state(struct blocks *blocks)
{
#if LUA_VERSION_NUM >= 505
    return lua_newstate(allocate_and_list, &blocks->list, randombytes_random());
#else
    return lua_newstate(allocate_and_list, &blocks->list);
#endif
}

static int compare_addresses(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct block *)a)->start,
              second = (uintptr_t)((const struct block *)b)->start;
    return (first > second) - (first < second);
}

void blocks_index(struct blocks *blocks)
{
    struct block *list = (struct block *)blocks->list.bytes;
    blocks->count = blocks->list.size / sizeof *list;
    for (size_t i = 1; i < blocks->count; i++)
        list[i].offset = list[i - 1].offset + block_padded(list[i - 1].size);
    blocks->oldest_first = list;
    blocks->by_address = (struct block *)must_copy(list, blocks->list.size);
    qsort(blocks->by_address, blocks->count, sizeof *list, compare_addresses);
}

static int locate(const void *word, const void *item)
{
    const struct block *block = item;
    uintptr_t value, start = (uintptr_t)block->start;
    memcpy(&value, word, sizeof value);
    return (value > start + block->size) - (value < start);
}

const struct block *blocks_target(const struct blocks *blocks, const void *word)
{
    return bsearch(word, blocks->by_address, blocks->count, sizeof(struct block), locate);
}

void blocks_free(struct blocks *blocks)
{
    for (size_t i = 0; i < blocks->count; i++)
        free(blocks->oldest_first[i].start);
    buffer_free(&blocks->list);
    free(blocks->by_address);
}
