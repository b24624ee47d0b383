#include "node/socket/output.h"

/* Small pieces share a chunk, whose size grows with the backlog between these two. */
#define CHUNK_MIN 256
#define CHUNK_MAX 16384

struct chunk {
    struct chunk *next;
    size_t start, end, capacity;
    char bytes[];
};

static void lane_append(struct lane *lane, struct chunk *chunk)
{
    chunk->next = NULL;
    *(lane->first ? &lane->last->next : &lane->first) = chunk;
    lane->last = chunk;
}

char *output_add(struct output *output, enum socket_priority priority, size_t size)
{
    struct lane *lane = &output->lanes[priority];
    if (!lane->first || size > lane->last->capacity - lane->last->end) {
        size_t shared = MIN_OF(MAX_OF(output->size + size, CHUNK_MIN), CHUNK_MAX);
        size_t capacity = size > CHUNK_MAX / 4 ? size : shared;
        struct chunk *chunk = must_alloc(sizeof *chunk + capacity);
        *chunk = (struct chunk){.capacity = capacity};
        lane_append(lane, chunk);
    }
    output->size += size;
    lane->last->end += size;
    return lane->last->bytes + lane->last->end - size;
}

int output_peek(const struct output *output, struct iovec *parts, int capacity)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(output->lanes); i++) {
        for (struct chunk *at = output->lanes[i].first; at && count < capacity; at = at->next)
            parts[count++] = (struct iovec){at->bytes + at->start, at->end - at->start};
    }
    return count;
}

void output_drop(struct output *output, size_t size)
{
    assert(size <= output->size);
    struct lane *urgent = &output->lanes[SOCKET_URGENT], *bulk = &output->lanes[SOCKET_BULK];
    output->size -= size;
    while (size > 0) {
        if (!urgent->first) {
            /* Once a chunk is begun, nothing may overtake the rest of it. */
            struct chunk *begun = bulk->first;
            bulk->first = begun->next;
            lane_append(urgent, begun);
        }
        struct chunk *chunk = urgent->first;
        size_t step = MIN_OF(size, chunk->end - chunk->start);
        size -= step;
        chunk->start += step;
        if (chunk->start == chunk->end) {
            urgent->first = chunk->next;
            free_of_size(chunk, chunk->capacity);
        }
    }
}
