#include "harbor/link/frame.h"

#include "node/codec/writer.h"

/* The fields of each kind, after the kind itself. */
static const uint8_t field_counts[] = {
    [FRAME_MESSAGE] = 5, [FRAME_BEGIN] = 6,     [FRAME_CHUNK] = 2,   [FRAME_PAUSE] = 2,
    [FRAME_RESUME] = 1,  [FRAME_FULL] = 1,      [FRAME_ROOM] = 1,    [FRAME_MOVED] = 4,
    [FRAME_LOST] = 0,    [FRAME_HEARTBEAT] = 2, [FRAME_GOODBYE] = 1, [FRAME_HELLO] = 5,
    [FRAME_JOIN] = 4,    [FRAME_ANSWER] = 6,
};

static inline void write_kind(struct buffer *buffer, enum frame_kind kind)
{
    writer_array(buffer, 1U + field_counts[kind]);
    writer_uint8(buffer, (uint8_t)kind);
}

static inline void write_target(struct buffer *buffer, const struct target *target)
{
    if (target->name.bytes)
        writer_string(buffer, target->name.bytes, target->name.size);
    else
        writer_uint32(buffer, target->handle);
}

static inline void write_envelope(struct buffer *buffer, const struct envelope *envelope)
{
    writer_uint32(buffer, envelope->type);
    writer_uint32(buffer, envelope->source);
    write_target(buffer, &envelope->to);
    writer_int32(buffer, envelope->session);
}

static void write_standing(struct buffer *buffer, const struct standing *standing)
{
    writer_uint64(buffer, standing->epoch);
    writer_uint64(buffer, standing->peer_epoch);
    writer_uint64(buffer, standing->generation);
    writer_uint64(buffer, standing->received);
}

static void write_hello(struct buffer *buffer, const struct hello *hello)
{
    writer_string(buffer, hello->purpose.bytes, hello->purpose.size);
    writer_uint32(buffer, hello->identity.node);
    writer_uint64(buffer, hello->identity.incarnation);
    writer_uint64(buffer, hello->identity.timeout_ms);
    writer_binary(buffer, hello->identity.data, hello->identity.size);
}

void frame_write_message(struct buffer *buffer, const struct envelope *envelope,
                         const void *payload, size_t size)
{
    write_kind(buffer, FRAME_MESSAGE);
    write_envelope(buffer, envelope);
    writer_binary(buffer, payload, size);
}

void frame_write(struct buffer *buffer, const struct frame *frame)
{
    write_kind(buffer, frame->kind);
    switch (frame->kind) {
    case FRAME_MESSAGE:
        write_envelope(buffer, &frame->envelope);
        writer_binary(buffer, frame->bytes.bytes, frame->bytes.size);
        break;
    case FRAME_BEGIN:
        write_envelope(buffer, &frame->envelope);
        writer_uint32(buffer, frame->size);
        writer_uint64(buffer, frame->stream);
        break;
    case FRAME_CHUNK:
        writer_uint64(buffer, frame->stream);
        writer_binary(buffer, frame->bytes.bytes, frame->bytes.size);
        break;
    case FRAME_PAUSE:
        write_target(buffer, &frame->target);
        writer_array(buffer, frame->path.length);
        for (uint32_t i = 0; i < frame->path.length; i++)
            writer_uint64(buffer, frame->path.ids[i]);
        break;
    case FRAME_RESUME:
    case FRAME_FULL:
    case FRAME_ROOM:
        write_target(buffer, &frame->target);
        break;
    case FRAME_MOVED:
        writer_uint32(buffer, frame->move.caller);
        writer_int32(buffer, frame->move.session);
        writer_uint32(buffer, frame->move.node);
        writer_uint64(buffer, frame->move.incarnation);
        break;
    case FRAME_LOST:
        break;
    case FRAME_HEARTBEAT:
        writer_uint64(buffer, frame->stamp_us);
        writer_uint64(buffer, frame->echo_us);
        break;
    case FRAME_GOODBYE:
        writer_string(buffer, frame->bytes.bytes, frame->bytes.size);
        break;
    case FRAME_HELLO:
        write_hello(buffer, &frame->hello);
        break;
    case FRAME_JOIN:
        write_standing(buffer, &frame->standing);
        break;
    case FRAME_ANSWER:
        write_standing(buffer, &frame->standing);
        writer_uint32(buffer, frame->verdict);
        writer_string(buffer, frame->bytes.bytes, frame->bytes.size);
        break;
    }
}

void frame_write_head(struct buffer *buffer, const struct record_head *head)
{
    writer_array(buffer, 3);
    writer_uint64(buffer, head->sequence);
    writer_uint64(buffer, head->received);
    writer_uint64(buffer, head->revision);
}

static inline bool read_slice(struct reader *reader, struct slice *slice)
{
    return reader_string(reader, &slice->bytes, &slice->size);
}

static inline bool read_session(struct reader *reader, int32_t *session)
{
    int64_t wide;
    if (!reader_int64(reader, &wide) || wide < INT32_MIN || wide > INT32_MAX)
        return false;
    *session = (int32_t)wide;
    return true;
}

static inline bool read_target(struct reader *reader, struct target *target)
{
    struct item item;
    if (!reader_next(reader, &item))
        return false;
    if (item.kind == ITEM_INTEGER) {
        *target = (struct target){.handle = (uint32_t)item.integer};
        return item.natural <= UINT32_MAX;
    }
    if (item.kind != ITEM_STRING || item.size > FRAME_NAME_MAX)
        return false;
    *target = (struct target){.name = {item.bytes, item.size}};
    return true;
}

static inline bool read_envelope(struct reader *reader, struct envelope *envelope)
{
    return reader_uint32(reader, &envelope->type) && envelope->type <= ENVELOPE_CONTROL &&
           reader_uint32(reader, &envelope->source) && read_target(reader, &envelope->to) &&
           read_session(reader, &envelope->session);
}

static bool read_path(struct reader *reader, struct pressure_path *path)
{
    struct item array;
    if (!reader_expect(reader, ITEM_ARRAY, &array) || array.size > PRESSURE_PATH_MAX)
        return false;
    path->length = array.size;
    for (uint32_t i = 0; i < array.size; i++)
        if (!reader_uint64(reader, &path->ids[i]))
            return false;
    return true;
}

static bool read_standing(struct reader *reader, struct standing *standing)
{
    return reader_uint64(reader, &standing->epoch) &&
           reader_uint64(reader, &standing->peer_epoch) &&
           reader_uint64(reader, &standing->generation) &&
           reader_uint64(reader, &standing->received);
}

static bool read_hello(struct reader *reader, struct hello *hello)
{
    struct link_hello *identity = &hello->identity;
    return read_slice(reader, &hello->purpose) && reader_uint32(reader, &identity->node) &&
           reader_uint64(reader, &identity->incarnation) &&
           reader_uint64(reader, &hello->identity.timeout_ms) &&
           reader_string(reader, &identity->data, &identity->size) &&
           identity->size <= LINK_HELLO_DATA_MAX;
}

static inline bool read_message(struct reader *reader, struct frame *frame)
{
    return read_envelope(reader, &frame->envelope) && read_slice(reader, &frame->bytes);
}

static NEVER_INLINE bool read_fields(struct reader *reader, struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_MESSAGE:
        return read_message(reader, frame);
    case FRAME_BEGIN:
        return read_envelope(reader, &frame->envelope) && reader_uint32(reader, &frame->size) &&
               frame->size > 0 && reader_uint64(reader, &frame->stream);
    case FRAME_CHUNK:
        return reader_uint64(reader, &frame->stream) && read_slice(reader, &frame->bytes);
    case FRAME_PAUSE:
        return read_target(reader, &frame->target) && read_path(reader, &frame->path);
    case FRAME_RESUME:
    case FRAME_FULL:
    case FRAME_ROOM:
        return read_target(reader, &frame->target);
    case FRAME_MOVED:
        return reader_uint32(reader, &frame->move.caller) &&
               read_session(reader, &frame->move.session) &&
               reader_uint32(reader, &frame->move.node) &&
               reader_uint64(reader, &frame->move.incarnation);
    case FRAME_LOST:
        return true;
    case FRAME_HEARTBEAT:
        return reader_uint64(reader, &frame->stamp_us) && reader_uint64(reader, &frame->echo_us);
    case FRAME_GOODBYE:
        return read_slice(reader, &frame->bytes);
    case FRAME_HELLO:
        return read_hello(reader, &frame->hello);
    case FRAME_JOIN:
        return read_standing(reader, &frame->standing) && frame->standing.epoch != 0;
    case FRAME_ANSWER:
        return read_standing(reader, &frame->standing) && reader_uint32(reader, &frame->verdict) &&
               frame->verdict <= VERDICT_REJECTED && read_slice(reader, &frame->bytes);
    }
    return false;
}

HOT_PATH bool frame_read(struct reader *reader, struct frame *frame)
{
    struct item array;
    uint32_t kind;
    if (!reader_expect(reader, ITEM_ARRAY, &array) || !reader_uint32(reader, &kind) ||
        kind >= COUNT_OF(field_counts) || array.size <= field_counts[kind])
        return false;
    frame->kind = (enum frame_kind)kind;
    uint32_t added = array.size - 1 - field_counts[kind];
    return (LIKELY(kind == FRAME_MESSAGE) ? read_message(reader, frame)
                                          : read_fields(reader, frame)) &&
           (LIKELY(added == 0) || reader_skip(reader, added));
}

bool frame_read_head(struct reader *reader, struct record_head *head)
{
    struct item array;
    return reader_expect(reader, ITEM_ARRAY, &array) && array.size >= 3 &&
           reader_uint64(reader, &head->sequence) && reader_uint64(reader, &head->received) &&
           reader_uint64(reader, &head->revision) && reader_skip(reader, array.size - 3);
}

uint64_t target_key(const struct target *target)
{
    if (!target->name.bytes)
        return target->handle;
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (size_t i = 0; i < target->name.size; i++)
        hash = (hash ^ (uint8_t)target->name.bytes[i]) * UINT64_C(0x100000001b3);
    return hash | UINT64_C(1) << 63;
}

struct target target_copy(const struct target *target)
{
    struct target copy = *target;
    if (target->name.bytes)
        copy.name.bytes = must_copy(target->name.bytes, target->name.size);
    return copy;
}

void target_free(struct target *target)
{
    free((char *)target->name.bytes);
}
