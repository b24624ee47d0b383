#include "node/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    SMALLEST_CAPACITY = 64
};

NEVER_INLINE void buffer_grow(struct buffer *buffer, size_t room)
{
    size_t doubled = MAX_OF(buffer->capacity * 2, SMALLEST_CAPACITY);
    buffer->capacity = MAX_OF(doubled, buffer->size + room);
    buffer->bytes = must_realloc(buffer->bytes, buffer->capacity);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t wanted = 0;;) {
        char *end = buffer_reserve(buffer, wanted + 1);
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int written = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        wanted = (size_t)MAX_OF(written, 0);
        if (wanted < room) {
            buffer->size += wanted;
            return;
        }
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->size);
    buffer->size -= size;
    if (size > 0 && buffer->size > 0)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

void buffer_free(struct buffer *buffer)
{
    free_of_size(buffer->bytes, buffer->capacity);
    *buffer = (struct buffer){0};
}
