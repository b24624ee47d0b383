/* The image is the state's blocks, end to end, and a list of the words that point into one. */
#include "node/lua/image.h"

#include "node/lua/blocks.h"

/* Turns an address within a block into an offset in the image. */
static bool to_offset(const struct blocks *blocks, uintptr_t *value)
{
    const struct block *block = blocks_target(blocks, value);
    if (block)
        *value = block->offset + (*value - (uintptr_t)block->start);
    return block != NULL;
}

void image_make(struct image *image, void (*prepare)(lua_State *L))
{
    struct blocks blocks = {0};
    lua_State *L = blocks_new_state(&blocks);
    prepare(L);
    blocks_index(&blocks);

    struct buffer bytes = {0}, pointers = {0};
    size_t lua_bytes = 0;
    for (size_t i = 0; i < blocks.count; i++) {
        const struct block *block = &blocks.oldest_first[i];
        buffer_append(&bytes, block->start, block_padded(block->size));
        lua_bytes += block->size;
    }
    for (uint32_t at = 0; at < bytes.size; at += BLOCK_ALIGNMENT) {
        if (to_offset(&blocks, (uintptr_t *)(bytes.bytes + at)))
            buffer_append(&pointers, &at, sizeof at);
    }
    uintptr_t state = (uintptr_t)L;
    to_offset(&blocks, &state);
    blocks_free(&blocks);
    *image = (struct image){.bytes = bytes.bytes,
                            .size = bytes.size,
                            .lua_bytes = lua_bytes,
                            .state_at = state,
                            .pointers = (uint32_t *)pointers.bytes,
                            .pointer_count = pointers.size / sizeof(uint32_t)};
}

lua_State *image_copy(const struct image *image, char *block)
{
    memcpy(block, image->bytes, image->size);
    for (size_t i = 0; i < image->pointer_count; i++)
        *(uintptr_t *)(block + image->pointers[i]) += (uintptr_t)block;
    return (lua_State *)(block + image->state_at);
}
