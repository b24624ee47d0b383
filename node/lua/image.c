/* A state is nothing but the blocks that its allocator gave out. So the image is those blocks, end
 * to end, and a list of the words in them that point into one. Such words are known by their value
 * alone, as a conservative collector knows them, which needs no knowledge of Lua's structures. */
#include "node/lua/image.h"

#include "node/base/buffer.h"

#include <sodium.h>

/* Enough for Lua's own objects, and what the userdata of the io library need. */
#define WORD sizeof(void *)

struct block {
    char *start;
    size_t size;
    size_t offset; /* in the image */
};

static struct block *blocks_in(const struct buffer *list, size_t *count)
{
    *count = list->size / sizeof(struct block);
    return (struct block *)list->bytes;
}

static size_t padded(size_t size)
{
    return (size + WORD - 1) / WORD * WORD;
}

/* Blocks start zeroed, so that no padding looks like a pointer, and have a spare word, so that a
 * pointer to the end of one is not also the start of the next. */
static void *allocate_and_list(void *list, void *old, size_t old_size, size_t new_size)
{
    struct block made = {new_size ? must_zalloc(padded(new_size) + WORD) : NULL, new_size};
    if (made.start && old)
        memcpy(made.start, old, MIN_OF(old_size, new_size));
    if (made.start)
        buffer_append(list, &made, sizeof made);
    size_t count;
    struct block *blocks = blocks_in(list, &count);
    for (size_t i = count; old && i-- > 0;) {
        if (blocks[i].start == old) {
            memmove(&blocks[i], &blocks[i + 1], (count - i - 1) * sizeof *blocks);
            ((struct buffer *)list)->size -= sizeof *blocks;
            break;
        }
    }
    free(old);
    return made.start;
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct block *)a)->start,
              second = (uintptr_t)((const struct block *)b)->start;
    return (first > second) - (first < second);
}

static int locate(const void *address, const void *item)
{
    const struct block *block = item;
    uintptr_t value = *(const uintptr_t *)address, start = (uintptr_t)block->start;
    return (value > start + block->size) - (value < start);
}

/* Turns an address within a block into an offset in the image. */
static bool to_offset(const struct buffer *list, uintptr_t *value)
{
    size_t count;
    const struct block *blocks = blocks_in(list, &count);
    const struct block *block = bsearch(value, blocks, count, sizeof *blocks, locate);
    if (block)
        *value = block->offset + (*value - (uintptr_t)block->start);
    return block != NULL;
}

void image_make(struct image *image, void (*prepare)(lua_State *L))
{
    struct buffer list = {0}, pointers = {0};
#if LUA_VERSION_NUM >= 505
    lua_State *L = lua_newstate(allocate_and_list, &list, randombytes_random());
#else
    lua_State *L = lua_newstate(allocate_and_list, &list);
#endif
    prepare(L);

    size_t count;
    struct block *blocks = blocks_in(&list, &count);
    *image = (struct image){0};
    for (size_t i = 0; i < count; i++) {
        blocks[i].offset = image->size;
        image->size += padded(blocks[i].size);
        image->lua_bytes += blocks[i].size;
    }
    image->bytes = must_alloc(image->size);
    for (size_t i = 0; i < count; i++)
        memcpy(image->bytes + blocks[i].offset, blocks[i].start, padded(blocks[i].size));

    qsort(blocks, count, sizeof *blocks, by_address);
    for (uint32_t at = 0; at < image->size; at += WORD) {
        if (to_offset(&list, (uintptr_t *)(image->bytes + at)))
            buffer_append(&pointers, &at, sizeof at);
    }
    image->pointers = (uint32_t *)pointers.bytes;
    image->pointer_count = pointers.size / sizeof *image->pointers;
    uintptr_t state = (uintptr_t)L;
    to_offset(&list, &state);
    image->state_at = state;

    for (size_t i = 0; i < count; i++)
        free(blocks[i].start);
    buffer_free(&list);
}

lua_State *image_copy(const struct image *image, char *block)
{
    memcpy(block, image->bytes, image->size);
    for (size_t i = 0; i < image->pointer_count; i++)
        *(uintptr_t *)(block + image->pointers[i]) += (uintptr_t)block;
    return (lua_State *)(block + image->state_at);
}
