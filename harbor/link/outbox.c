#include "harbor/link/outbox.h"

/* Small messages wait behind no more than this of large ones. */
#define CHUNK_WINDOW_BYTES ((size_t)2 << 20)

struct stream {
    struct list link;         /* in `turns` or `later`, once it is its pair's first */
    struct stream *successor; /* of the same pair */
    struct message *message;
    struct outbox_yield cargo;
    uint64_t id, pair;
    uint64_t batch; /* that holds its BEGIN frame */
    size_t taken;
    size_t trailing; /* bytes of its pair's small messages that the peer must keep behind it */
};

/* A batch, or one chunk of a stream. The last chunk owns the stream. */
struct parcel {
    struct list link;
    struct buffer frames;
    struct outbox_yield cargo;
    struct stream *stream;
    size_t offset, size;
    uint64_t sequence;
};

static struct parcel *parcel_at(struct list *link)
{
    return CONTAINER_OF(link, struct parcel, link);
}

static struct stream *stream_at(struct list *link)
{
    return CONTAINER_OF(link, struct stream, link);
}

void outbox_init(struct outbox *box)
{
    *box = (struct outbox){.resend = &box->records};
    list_init(&box->batches);
    list_init(&box->records);
    list_init(&box->turns);
    list_init(&box->later);
}

static void unload(struct outbox_yield *cargo, struct outbox_yield *into)
{
    into->sends += cargo->sends;
    into->replies += cargo->replies;
    while (cargo->relays) {
        struct relay *relay = cargo->relays;
        cargo->relays = relay->next;
        relay->next = into->relays;
        into->relays = relay;
    }
    cargo->sends = cargo->replies = 0;
}

static void free_stream(struct stream *stream, struct outbox_yield *yield)
{
    unload(&stream->cargo, yield);
    message_free(stream->message);
    free(stream);
}

static void retire(struct outbox *box, struct parcel *parcel, struct outbox_yield *yield)
{
    list_remove(&parcel->link);
    if (parcel->stream) {
        box->backlog[lane_of(parcel->stream->message->size)] -= parcel->size;
        box->chunk_bytes_out -= parcel->size;
        if (parcel->offset + parcel->size == parcel->stream->message->size)
            free_stream(parcel->stream, yield);
        free(parcel);
        return;
    }
    box->backlog[LANE_SMALL] -= parcel->frames.size;
    unload(&parcel->cargo, yield);
    parcel->frames.size = 0;
    outbox_trim(box);
    box->spare = parcel;
}

void outbox_trim(struct outbox *box)
{
    if (!box->spare)
        return;
    buffer_free(&box->spare->frames);
    free(box->spare);
    box->spare = NULL;
}

static void free_streams(struct list *firsts, struct outbox_yield *lost)
{
    LIST_EACH (link, firsts) {
        for (struct stream *stream = stream_at(link), *next; stream; stream = next) {
            next = stream->successor;
            free_stream(stream, lost);
        }
    }
}

void outbox_clear(struct outbox *box, struct outbox_yield *lost)
{
    LIST_EACH (link, &box->records)
        retire(box, parcel_at(link), lost);
    LIST_EACH (link, &box->batches)
        retire(box, parcel_at(link), lost);
    free_streams(&box->turns, lost);
    free_streams(&box->later, lost);
    map_free(&box->pairs);
    outbox_trim(box);
    outbox_init(box);
}

static inline struct parcel *open_batch(struct outbox *box)
{
    if (!list_is_empty(&box->batches)) {
        struct parcel *last = parcel_at(box->batches.previous);
        if (last->frames.size < OUTBOX_BATCH_BYTES)
            return last;
    }
    struct parcel *batch = box->spare ? box->spare : must_zalloc(sizeof *batch);
    box->spare = NULL;
    box->batches_opened++;
    list_append(&box->batches, &batch->link);
    return batch;
}

static inline void load(struct outbox_yield *cargo, const struct envelope *envelope,
                        struct relay *relay)
{
    if (envelope_is_reply(envelope))
        cargo->replies++;
    else if (envelope->type < ENVELOPE_CALL)
        cargo->sends++;
    if (relay) {
        relay->next = cargo->relays;
        cargo->relays = relay;
    }
}

static uint64_t pair_of(const struct envelope *envelope)
{
    return target_key(&envelope->to) ^ (uint64_t)envelope->source << 32;
}

size_t outbox_trailing(const struct outbox *box, const struct envelope *envelope, int *lane)
{
    const struct stream *stream = map_get(&box->pairs, pair_of(envelope));
    if (!stream)
        return 0;
    *lane = lane_of(stream->message->size);
    return stream->trailing;
}

void outbox_add_small(struct outbox *box, const struct envelope *envelope,
                      const struct message *message, struct relay *relay)
{
    struct parcel *batch = open_batch(box);
    size_t before = batch->frames.size;
    frame_write_message(&batch->frames, envelope, message->data, message->size);
    box->backlog[LANE_SMALL] += batch->frames.size - before;
    load(&batch->cargo, envelope, relay);
    struct stream *ahead = box->pairs.count > 0 ? map_get(&box->pairs, pair_of(envelope)) : NULL;
    if (ahead)
        ahead->trailing += batch->frames.size - before;
}

void outbox_add_frame(struct outbox *box, const struct frame *frame)
{
    struct parcel *batch = open_batch(box);
    size_t before = batch->frames.size;
    frame_write(&batch->frames, frame);
    batch->cargo.replies += frame->kind == FRAME_MOVED || frame->kind == FRAME_LOST;
    box->backlog[LANE_SMALL] += batch->frames.size - before;
}

static void share_out_turns(struct outbox *box)
{
    while (box->turn_count < OUTBOX_STREAMS_MAX && !list_is_empty(&box->later)) {
        list_append(&box->turns, list_shift(&box->later));
        box->turn_count++;
    }
}

NEVER_INLINE void outbox_add_large(struct outbox *box, const struct envelope *envelope,
                                   struct message *message, struct relay *relay)
{
    struct frame begin = {.kind = FRAME_BEGIN,
                          .envelope = *envelope,
                          .size = message->size,
                          .stream = ++box->streams_begun};
    outbox_add_frame(box, &begin);
    box->backlog[lane_of(message->size)] += message->size;

    struct stream *stream = must_alloc(sizeof *stream);
    *stream = (struct stream){.message = message,
                              .id = begin.stream,
                              .pair = pair_of(envelope),
                              .batch = box->batches_opened};
    load(&stream->cargo, envelope, relay);
    struct stream *predecessor = map_put(&box->pairs, stream->pair, stream);
    if (predecessor) {
        predecessor->successor = stream;
        return;
    }
    list_append(&box->later, &stream->link);
    share_out_turns(box);
}

static bool has_chunk(const struct outbox *box)
{
    return box->turn_count > 0 && box->chunk_bytes_out < CHUNK_WINDOW_BYTES &&
           stream_at(box->turns.next)->batch <= box->batches_taken;
}

bool outbox_has_record(const struct outbox *box)
{
    return !list_is_empty(&box->batches) || box->resend != &box->records || has_chunk(box);
}

/* A short tail is not worth a record of its own, so the last two chunks share it. */
static size_t chunk_size(size_t left)
{
    size_t most = OUTBOX_CHUNK_BYTES + OUTBOX_CHUNK_BYTES / 16;
    return left <= most ? left : left <= 2 * most ? left / 2 : OUTBOX_CHUNK_BYTES;
}

static struct parcel *cut_chunk(struct outbox *box)
{
    struct stream *stream = stream_at(list_shift(&box->turns));
    size_t left = stream->message->size - stream->taken, size = chunk_size(left);
    struct parcel *chunk = must_alloc(sizeof *chunk);
    *chunk = (struct parcel){.stream = stream, .offset = stream->taken, .size = size};
    stream->taken += size;
    box->chunk_bytes_out += size;
    if (size < left) {
        list_append(&box->turns, &stream->link);
        return chunk;
    }
    box->turn_count--;
    if (stream->successor)
        list_append(&box->later, &stream->successor->link);
    else
        map_remove(&box->pairs, stream->pair);
    share_out_turns(box);
    return chunk;
}

static bool takes_chunk(const struct outbox *box)
{
    return has_chunk(box) && (box->chunk_is_next || list_is_empty(&box->batches));
}

size_t outbox_next_size(const struct outbox *box)
{
    if (box->resend != &box->records)
        return parcel_at(box->resend)->frames.size + parcel_at(box->resend)->size;
    if (!takes_chunk(box))
        return parcel_at(box->batches.next)->frames.size;
    const struct stream *stream = stream_at(box->turns.next);
    return chunk_size(stream->message->size - stream->taken);
}

static struct parcel *next_record(struct outbox *box)
{
    if (box->resend != &box->records) {
        box->resend = box->resend->next;
        return parcel_at(box->resend->previous);
    }
    struct parcel *parcel;
    if (takes_chunk(box)) {
        parcel = cut_chunk(box);
    } else {
        parcel = parcel_at(list_shift(&box->batches));
        box->batches_taken++;
    }
    box->chunk_is_next = !parcel->stream;
    parcel->sequence = ++box->sequence;
    list_append(&box->records, &parcel->link);
    return parcel;
}

void outbox_take(struct outbox *box, struct record_head *head, struct buffer *text)
{
    struct parcel *parcel = next_record(box);
    head->sequence = parcel->sequence;
    frame_write_head(text, head);
    if (!parcel->stream) {
        buffer_append(text, parcel->frames.bytes, parcel->frames.size);
        return;
    }
    const char *payload = parcel->stream->message->data;
    frame_write(text, &(struct frame){.kind = FRAME_CHUNK,
                                      .stream = parcel->stream->id,
                                      .bytes = {payload + parcel->offset, parcel->size}});
}

bool outbox_acknowledge(struct outbox *box, uint64_t sequence, struct outbox_yield *arrived)
{
    if (sequence > box->sequence)
        return false;
    for (; box->acknowledged < sequence; box->acknowledged++) {
        struct list *oldest = list_shift(&box->records);
        if (box->resend == oldest)
            box->resend = box->records.next;
        retire(box, parcel_at(oldest), arrived);
    }
    return true;
}

void outbox_rewind(struct outbox *box)
{
    box->resend = box->records.next;
}
