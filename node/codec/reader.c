#include "node/codec/reader.h"

static inline bool take_signed(struct reader *reader, size_t width, struct item *item)
{
    uint64_t bits, sign = UINT64_C(1) << (8 * width - 1);
    if (!reader_take(reader, width, &bits))
        return false;
    item->kind = ITEM_INTEGER;
    item->natural = (bits ^ sign) - sign;
    return true;
}

static bool take_single(struct reader *reader, struct item *item)
{
    uint64_t bits;
    if (!reader_take(reader, 4, &bits))
        return false;
    union {
        uint32_t bits;
        float number;
    } single = {.bits = (uint32_t)bits};
    item->kind = ITEM_FLOAT;
    item->number = single.number;
    return true;
}

static inline bool take_sized(struct reader *reader, size_t width, enum item_kind kind,
                              struct item *item)
{
    uint64_t size;
    return reader_take(reader, width, &size) && reader_sized(reader, item, kind, size);
}

static bool take_extension(struct reader *reader, uint64_t size, struct item *item)
{
    uint64_t type;
    if (!reader_take(reader, 1, &type))
        return false;
    item->extension = (int8_t)type;
    return reader_sized(reader, item, ITEM_EXTENSION, size);
}

NEVER_INLINE bool reader_tagged(struct reader *reader, uint8_t tag, struct item *item)
{
    uint64_t size;
    switch (tag) {
    case 0xd9:
        return take_sized(reader, 1, ITEM_STRING, item);
    case 0xc5:
    case 0xda:
        return take_sized(reader, 2, ITEM_STRING, item);
    case 0xc6:
    case 0xdb:
        return take_sized(reader, 4, ITEM_STRING, item);
    case 0xc7:
    case 0xc8:
    case 0xc9:
        return reader_take(reader, 1U << (tag - 0xc7), &size) && take_extension(reader, size, item);
    case 0xca:
        return take_single(reader, item);
    case 0xcf:
        if (!reader_take(reader, 8, &item->natural))
            return false;
        item->kind = item->natural > INT64_MAX ? ITEM_UNSIGNED : ITEM_INTEGER;
        return true;
    case 0xd0:
        return take_signed(reader, 1, item);
    case 0xd1:
        return take_signed(reader, 2, item);
    case 0xd2:
        return take_signed(reader, 4, item);
    case 0xd3:
        return take_signed(reader, 8, item);
    case 0xd4:
    case 0xd5:
    case 0xd6:
    case 0xd7:
    case 0xd8:
        return take_extension(reader, 1U << (tag - 0xd4), item);
    case 0xdc:
        return take_sized(reader, 2, ITEM_ARRAY, item);
    case 0xdd:
        return take_sized(reader, 4, ITEM_ARRAY, item);
    case 0xde:
        return take_sized(reader, 2, ITEM_MAP, item);
    case 0xdf:
        return take_sized(reader, 4, ITEM_MAP, item);
    default:
        return false;
    }
}

NEVER_INLINE bool reader_skip(struct reader *reader, uint64_t count)
{
    struct reader ahead = *reader;
    for (; count > 0; count--) {
        struct item item;
        if (count > reader_left(&ahead) || !reader_next(&ahead, &item))
            return false;
        if (item.kind == ITEM_ARRAY)
            count += item.size;
        else if (item.kind == ITEM_MAP)
            count += (uint64_t)item.size * 2;
    }
    *reader = ahead;
    return true;
}
