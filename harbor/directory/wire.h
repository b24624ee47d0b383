/* What the directory's encodings share, on top of msgpack. */
#ifndef HARBOR_DIRECTORY_WIRE_H
#define HARBOR_DIRECTORY_WIRE_H
#include "harbor/directory/entry.h"
#include "node/codec/reader.h"
#include "node/codec/writer.h"

#include <arpa/inet.h>

static inline struct slice slice_of_buffer(const struct buffer *buffer)
{
    return (struct slice){buffer->bytes, buffer->size};
}

static inline struct reader slice_reader(struct slice slice)
{
    return reader_of(slice.bytes, slice.size);
}

static inline void write_slice(struct buffer *out, struct slice slice)
{
    writer_binary(out, slice.bytes, slice.size);
}

/* A bin whose size is not known yet: what is appended between the two, under 4 GiB. */
static inline size_t begin_bin(struct buffer *out)
{
    writer_bin(out, UINT32_MAX);
    return out->size;
}

static inline void end_bin(struct buffer *out, size_t start)
{
    uint32_t size = htonl((uint32_t)(out->size - start));
    memcpy(out->bytes + start - sizeof size, &size, sizeof size);
}

static inline bool read_slice(struct reader *in, struct slice *slice)
{
    return reader_string(in, &slice->bytes, &slice->size);
}

/* The next `count` values, still encoded. */
static inline bool read_encoded(struct reader *in, uint64_t count, struct slice *slice)
{
    slice->bytes = in->at;
    bool whole = reader_skip(in, count);
    slice->size = whole ? (size_t)(in->at - slice->bytes) : 0;
    return whole;
}

static inline bool read_boolean(struct reader *in, bool *value)
{
    struct item item;
    if (!reader_expect(in, ITEM_BOOLEAN, &item))
        return false;
    *value = item.boolean;
    return true;
}

static inline bool read_node_id(struct reader *in, uint32_t *id)
{
    return reader_uint32(in, id) && *id < DIRECTORY_NODES;
}

static inline bool read_address(struct reader *in, char address[DIRECTORY_ADDRESS_MAX + 1])
{
    struct slice text;
    if (!read_slice(in, &text) || text.size > DIRECTORY_ADDRESS_MAX)
        return false;
    memcpy(address, text.bytes, text.size);
    address[text.size] = '\0';
    return true;
}

#endif
