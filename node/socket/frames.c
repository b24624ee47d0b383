#include "node/socket/frames.h"

/* The size of the frame that begins so, header included, as far as is known. */
static size_t size_needed(const char *bytes, size_t size)
{
    if (size < FRAME_HEADER_SIZE)
        return FRAME_HEADER_SIZE;
    return FRAME_HEADER_SIZE + ((size_t)(uint8_t)bytes[0] << 8 | (uint8_t)bytes[1]);
}

size_t frames_missing(const struct buffer *partial)
{
    return size_needed(partial->bytes, partial->size) - partial->size;
}

void frames_split(struct buffer *partial, const char *bytes, size_t size, frame_callback *found,
                  void *context)
{
    while (size > 0) {
        size_t step = size_needed(bytes, size);
        if (partial->size == 0 && step <= size) {
            found(context, bytes + FRAME_HEADER_SIZE, step - FRAME_HEADER_SIZE);
        } else {
            step = MIN_OF(size, frames_missing(partial));
            buffer_append(partial, bytes, step);
            if (frames_missing(partial) == 0) {
                found(context, partial->bytes + FRAME_HEADER_SIZE,
                      partial->size - FRAME_HEADER_SIZE);
                buffer_free(partial);
            }
        }
        bytes += step;
        size -= step;
    }
}
