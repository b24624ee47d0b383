#include "harbor/directory/embedded/channel.h"

#define PART_BYTES ((size_t)1 << 20)

void note_write_head(const struct note *note, struct buffer *out)
{
    writer_uint64(out, note->kind);
    writer_uint64(out, note->revision);
    writer_uint64(out, note->lease);
}

void note_write(const struct note *note, struct buffer *out)
{
    buffer_reserve(out, (size_t)4 * WRITER_HEADER_MAX + note->bytes.size);
    note_write_head(note, out);
    write_slice(out, note->bytes);
}

bool note_read(struct reader *in, struct note *note)
{
    uint32_t kind;
    if (!reader_uint32(in, &kind))
        return false;
    note->kind = (enum note_kind)kind;
    return reader_uint64(in, &note->revision) && reader_uint64(in, &note->lease) &&
           read_slice(in, &note->bytes);
}

static void send_whole(struct channel *channel, const struct note *note)
{
    struct buffer out = {0};
    note_write(note, &out);
    /* A lease must not run out behind a large write on a slow network. */
    (note->kind == NOTE_PING ? link_control_aside : link_control)(channel->link, out.bytes,
                                                                  out.size);
    buffer_free(&out);
}

void channel_send(struct channel *channel, const struct note *note)
{
    struct note last = *note;
    for (; last.bytes.size > PART_BYTES; last.bytes.size -= PART_BYTES) {
        send_whole(channel, &(struct note){NOTE_PART, .bytes = {last.bytes.bytes, PART_BYTES}});
        last.bytes.bytes += PART_BYTES;
    }
    send_whole(channel, &last);
}

void channel_receive(struct channel *channel, const void *bytes, size_t size,
                     void (*handle)(struct channel *channel, const struct note *note))
{
    struct reader in = reader_of(bytes, size);
    struct note note;
    if (!note_read(&in, &note))
        return;
    if (note.kind == NOTE_PING) {
        handle(channel, &note);
        return;
    }
    if (note.kind == NOTE_PART || channel->parts.size > 0) {
        buffer_append(&channel->parts, note.bytes.bytes, note.bytes.size);
        note.bytes = slice_of_buffer(&channel->parts);
    }
    if (note.kind == NOTE_PART)
        return;
    struct buffer parts = channel->parts;
    channel->parts = (struct buffer){0};
    handle(channel, &note);
    buffer_free(&parts);
}
