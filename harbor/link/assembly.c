#include "harbor/link/assembly.h"

#include "harbor/link/outbox.h"

struct piece {
    struct piece *next;
    struct arrival arrival;
    uint32_t size, missing;
    bool keep;
};

struct queue {
    struct piece *first, *last;
};

uint64_t arrival_pair(const struct arrival *arrival)
{
    return (uint64_t)arrival->envelope.source << 32 | arrival->destination;
}

static struct piece *append(struct queue *queue, const struct arrival *arrival)
{
    struct piece *piece = must_alloc(sizeof *piece);
    *piece = (struct piece){.arrival = *arrival};
    piece->arrival.envelope.to = target_copy(&arrival->envelope.to);
    *(queue->first ? &queue->last->next : &queue->first) = piece;
    queue->last = piece;
    return piece;
}

bool assembly_hold(struct assembly *assembly, const struct arrival *arrival)
{
    struct queue *queue = map_get(&assembly->pairs, arrival_pair(arrival));
    if (queue)
        append(queue, arrival);
    return queue != NULL;
}

bool assembly_begin(struct assembly *assembly, const struct arrival *arrival, uint64_t stream,
                    uint32_t size, bool keep)
{
    if (map_get(&assembly->streams, stream))
        return false;
    struct queue *queue = map_get(&assembly->pairs, arrival_pair(arrival));
    if (!queue) {
        queue = must_zalloc(sizeof *queue);
        map_put(&assembly->pairs, arrival_pair(arrival), queue);
    }
    struct piece *piece = append(queue, arrival);
    piece->size = piece->missing = size;
    piece->keep = keep;
    map_put(&assembly->streams, stream, piece);
    return true;
}

bool assembly_add(struct assembly *assembly, uint64_t stream, struct slice bytes, uint64_t *pair)
{
    struct piece *piece = map_get(&assembly->streams, stream);
    if (!piece || bytes.size == 0 || bytes.size > piece->missing)
        return false;
    if (piece->missing == piece->size) {
        if (assembly->filling == OUTBOX_STREAMS_MAX)
            return false;
        assembly->filling++;
        if (piece->keep)
            piece->arrival.message = message_new(piece->size);
    }
    if (piece->keep) {
        char *payload = piece->arrival.message->data;
        memcpy(payload + (piece->size - piece->missing), bytes.bytes, bytes.size);
    }
    piece->missing -= (uint32_t)bytes.size;
    if (piece->missing == 0) {
        assembly->filling--;
        map_remove(&assembly->streams, stream);
    }
    *pair = arrival_pair(&piece->arrival);
    return true;
}

bool assembly_next(struct assembly *assembly, uint64_t pair, struct arrival *arrival)
{
    struct queue *queue = map_get(&assembly->pairs, pair);
    if (!queue || queue->first->missing > 0)
        return false;
    struct piece *piece = queue->first;
    queue->first = piece->next;
    if (!queue->first)
        free(map_remove(&assembly->pairs, pair));
    *arrival = piece->arrival;
    free(piece);
    return true;
}

void assembly_clear(struct assembly *assembly,
                    void (*dropped)(void *context, const struct envelope *envelope), void *context)
{
    MAP_EACH (entry, &assembly->pairs) {
        struct queue *queue = entry->value;
        for (struct piece *piece = queue->first, *next; piece; piece = next) {
            next = piece->next;
            dropped(context, &piece->arrival.envelope);
            if (piece->arrival.message)
                message_free(piece->arrival.message);
            target_free(&piece->arrival.envelope.to);
            free(piece);
        }
        free(queue);
    }
    map_free(&assembly->pairs);
    map_free(&assembly->streams);
    assembly->filling = 0;
}
