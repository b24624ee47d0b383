/* The one reader of msgpack. It allocates nothing and never looks past the end, so the bytes may
 * be anyone's. Items point into those bytes. One thread at a time. */
#ifndef NODE_CODEC_READER_H
#define NODE_CODEC_READER_H
#include "node/base/base.h"

#include <endian.h>
#include <string.h>

enum item_kind {
    ITEM_NIL,
    ITEM_BOOLEAN,
    ITEM_INTEGER,
    ITEM_UNSIGNED, /* above INT64_MAX */
    ITEM_FLOAT,
    ITEM_STRING, /* str or bin; not terminated */
    ITEM_ARRAY,  /* `size` values follow */
    ITEM_MAP,    /* `size` keys follow, each with its value */
    ITEM_EXTENSION,
};

struct item {
    enum item_kind kind;
    uint32_t size; /* bytes of a string or extension; entries of an array or map */
    union {
        bool boolean;
        int64_t integer;
        uint64_t natural;
        double number;
        const char *bytes;
    };
    int8_t extension;
};

/* A copy is a bookmark. After a failure, the position means nothing. */
struct reader {
    const char *at, *end;
};

static inline struct reader reader_of(const void *bytes, size_t size)
{
    return (struct reader){bytes, size > 0 ? (const char *)bytes + size : bytes};
}

static inline size_t reader_left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

/* For reader_next(): the rarer of the formats whose first byte is only a tag. */
bool reader_tagged(struct reader *reader, uint8_t tag, struct item *item);

/* For reader_next(): reads a big-endian number of 1, 2, 4 or 8 bytes. */
static ALWAYS_INLINE bool reader_take(struct reader *reader, size_t width, uint64_t *value)
{
    if (UNLIKELY(width > reader_left(reader)))
        return false;
    uint64_t raw = 0;
    memcpy(&raw, reader->at, width);
    reader->at += width;
    *value = be64toh(raw) >> (64 - 8 * width);
    return true;
}

/* For reader_next(): checks an item's size against the input, and steps over its bytes. */
static ALWAYS_INLINE bool reader_sized(struct reader *reader, struct item *item,
                                       enum item_kind kind, uint64_t size)
{
    item->kind = kind;
    item->size = (uint32_t)size;
    item->bytes = reader->at;
    if (UNLIKELY((kind == ITEM_MAP ? size * 2 : size) > reader_left(reader)))
        return false;
    if (kind == ITEM_STRING || kind == ITEM_EXTENSION)
        reader->at += size;
    return true;
}

/* Reads a scalar, or the header of an array or map. False means that the input has ended or is
 * malformed, as when a header claims more entries than there are bytes left. */
static ALWAYS_INLINE bool reader_next(struct reader *reader, struct item *item)
{
    *item = (struct item){0};
    if (UNLIKELY(reader->at == reader->end))
        return false;
    uint8_t tag = (uint8_t)*reader->at++;
    if ((int8_t)tag >= -32) {
        item->kind = ITEM_INTEGER;
        item->integer = (int64_t)(tag ^ 0x80) - 0x80;
        return true;
    }
    if (tag < 0xa0)
        return reader_sized(reader, item, tag >= 0x90 ? ITEM_ARRAY : ITEM_MAP, tag & 0x0fU);
    if (tag < 0xc0)
        return reader_sized(reader, item, ITEM_STRING, tag & 0x1fU);
    switch (tag) {
    case 0xc0:
        item->kind = ITEM_NIL;
        return true;
    case 0xc2:
    case 0xc3:
        item->kind = ITEM_BOOLEAN;
        item->boolean = tag == 0xc3;
        return true;
    case 0xc4:
        return reader_take(reader, 1, &item->natural) &&
               reader_sized(reader, item, ITEM_STRING, item->natural);
    case 0xcb:
        item->kind = ITEM_FLOAT;
        return reader_take(reader, 8, &item->natural);
    case 0xcc:
        item->kind = ITEM_INTEGER;
        return reader_take(reader, 1, &item->natural);
    case 0xcd:
        item->kind = ITEM_INTEGER;
        return reader_take(reader, 2, &item->natural);
    case 0xce:
        item->kind = ITEM_INTEGER;
        return reader_take(reader, 4, &item->natural);
    default: {
        /* Through copies, so that the caller's own can stay in registers. */
        struct reader ahead = *reader;
        struct item rare = {0};
        bool is_read = reader_tagged(&ahead, tag, &rare);
        reader->at = ahead.at;
        *item = rare;
        return is_read;
    }
    }
}

/* Steps over `count` whole values, however deep, in time linear in their bytes. */
bool reader_skip(struct reader *reader, uint64_t count);

/* These read the next item, and are also false when it is of another kind or out of range. */

static inline bool reader_expect(struct reader *reader, enum item_kind kind, struct item *item)
{
    return reader_next(reader, item) && item->kind == kind;
}

static inline bool reader_uint64(struct reader *reader, uint64_t *value)
{
    struct item item;
    if (!reader_next(reader, &item) ||
        !(item.kind == ITEM_UNSIGNED || (item.kind == ITEM_INTEGER && item.integer >= 0)))
        return false;
    *value = item.natural;
    return true;
}

static inline bool reader_uint32(struct reader *reader, uint32_t *value)
{
    uint64_t wide;
    if (!reader_uint64(reader, &wide) || wide > UINT32_MAX)
        return false;
    *value = (uint32_t)wide;
    return true;
}

static inline bool reader_int64(struct reader *reader, int64_t *value)
{
    struct item item;
    if (!reader_expect(reader, ITEM_INTEGER, &item))
        return false;
    *value = item.integer;
    return true;
}

static inline bool reader_string(struct reader *reader, const char **bytes, size_t *size)
{
    struct item item;
    if (!reader_expect(reader, ITEM_STRING, &item))
        return false;
    *bytes = item.bytes;
    *size = item.size;
    return true;
}

#endif
