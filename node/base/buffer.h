/* Bytes that grow at the end. All zero is an empty buffer. One thread at a time. */
#ifndef NODE_BASE_BUFFER_H
#define NODE_BASE_BUFFER_H
#include "node/base/base.h"

#include <string.h>

struct buffer {
    char *bytes;
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t room);

/* Makes room for `room` more bytes and returns where they go. The caller adds to `size`. */
static ALWAYS_INLINE char *buffer_reserve(struct buffer *buffer, size_t room)
{
    if (UNLIKELY(!buffer->bytes || room > buffer->capacity - buffer->size))
        buffer_grow(buffer, room);
    return buffer->bytes + buffer->size;
}

static ALWAYS_INLINE void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

/* Leaves a terminator after the text, not counted in `size`. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Drops the first `size` bytes by moving the rest down. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);

#endif
