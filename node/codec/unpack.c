/* Makes Lua values of any msgpack. It owns no memory, so it may raise anywhere. */
#include "node/codec/codec.h"
#include "node/codec/format.h"
#include "node/node.h"
#include "node/shared/frozen.h"

#include <limits.h>
#include <math.h>

enum {
    /* A table, a key and a value, and what making an error or that value takes. */
    SLOTS_PER_LEVEL = 8
};

struct unpacker {
    lua_State *L;
    struct reader reader;
    const char *start;
    /* Every value takes a byte. So all headers together may claim no more values than there are
     * bytes, which bounds the memory that presized tables take. */
    size_t unclaimed;
    const struct message_owner *owner;
    int depth;
};

static int malformed(const struct unpacker *unpacker, const char *fault)
{
    return luaL_error(unpacker->L, "cannot unpack: %s at byte %I of %I", fault,
                      (lua_Integer)(unpacker->reader.at - unpacker->start),
                      (lua_Integer)(unpacker->reader.end - unpacker->start));
}

static void push_extension(lua_State *L, const struct item *item)
{
    struct packed_pointer pointer;
    if (item->extension != EXTENSION_POINTER || item->size != sizeof pointer)
        luaL_error(L, "cannot unpack: msgpack extension %d is no Lua value", item->extension);
    memcpy(&pointer, item->bytes, sizeof pointer);
    if (pointer.incarnation != node_incarnation())
        luaL_error(L, "cannot unpack: a light userdata is a pointer into another process");
    lua_pushlightuserdata(L, (void *)(uintptr_t)pointer.address);
}

static inline void push_scalar(lua_State *L, const struct item *item)
{
    switch (item->kind) {
    case ITEM_INTEGER:
        lua_pushinteger(L, item->integer);
        break;
    case ITEM_STRING:
        lua_pushlstring(L, item->bytes, item->size);
        break;
    case ITEM_FLOAT:
        lua_pushnumber(L, item->number);
        break;
    case ITEM_BOOLEAN:
        lua_pushboolean(L, item->boolean);
        break;
    case ITEM_UNSIGNED:
        lua_pushnumber(L, (lua_Number)item->natural);
        break;
    case ITEM_EXTENSION:
        push_extension(L, item);
        break;
    default:
        lua_pushnil(L);
    }
}

void codec_push_scalar(lua_State *L, const struct item *item)
{
    push_scalar(L, item);
}

static void unpack_extension(const struct unpacker *unpacker, const struct item *item)
{
    uint32_t table;
    struct snapshot *snapshot = frozen_resolve(unpacker->owner, item, &table);
    if (snapshot)
        frozen_push(unpacker->L, snapshot, table);
    else
        push_extension(unpacker->L, item);
}

static void unpack_table(struct unpacker *unpacker, bool is_map, uint32_t count);

static inline __attribute__((always_inline)) void unpack_value(struct unpacker *unpacker,
                                                               struct item *item)
{
    if (UNLIKELY(!reader_next(&unpacker->reader, item)))
        malformed(unpacker, "the data is cut short or is not msgpack");
    else if (item->kind == ITEM_ARRAY || item->kind == ITEM_MAP)
        unpack_table(unpacker, item->kind == ITEM_MAP, item->size);
    else if (UNLIKELY(item->kind == ITEM_EXTENSION))
        unpack_extension(unpacker, item);
    else
        push_scalar(unpacker->L, item);
}

uint32_t codec_count_positions(struct reader ahead, uint32_t count)
{
    uint32_t positions = 0;
    int64_t key;
    while (positions < count && reader_int64(&ahead, &key) && key == (int64_t)positions + 1) {
        if (++positions < count && !reader_skip(&ahead, 1))
            break;
    }
    return positions;
}

static void unpack_map(struct unpacker *unpacker, uint32_t count)
{
    lua_State *L = unpacker->L;
    bool is_mixed = count > 0 && *unpacker->reader.at == 1;
    uint32_t positions = is_mixed ? codec_count_positions(unpacker->reader, count) : 0;
    lua_createtable(L, (int)positions, (int)(count - positions));
    for (uint32_t i = 0; i < count; i++) {
        struct item item = {0};
        unpack_value(unpacker, &item);
        if (UNLIKELY(item.kind == ITEM_NIL || (item.kind == ITEM_FLOAT && isnan(item.number))))
            malformed(unpacker, "a key is nil or NaN");
        unpack_value(unpacker, &item);
        lua_rawset(L, -3);
    }
}

static void unpack_table(struct unpacker *unpacker, bool is_map, uint32_t count)
{
    lua_State *L = unpacker->L;
    size_t claimed = is_map ? (size_t)count * 2 : count;
    if (UNLIKELY(claimed > unpacker->unclaimed || count > INT_MAX))
        malformed(unpacker, "a table claims more than the data holds");
    unpacker->unclaimed -= claimed;
    if (UNLIKELY(++unpacker->depth > CODEC_MAX_DEPTH))
        malformed(unpacker, "tables nest too deep");
    luaL_checkstack(L, SLOTS_PER_LEVEL, "too many values to unpack");
    if (is_map) {
        unpack_map(unpacker, count);
    } else {
        lua_createtable(L, (int)count, 0);
        for (uint32_t i = 1; i <= count; i++) {
            struct item item;
            unpack_value(unpacker, &item);
            lua_rawseti(L, -2, i);
        }
    }
    unpacker->depth--;
}

static int unpack(lua_State *L, const void *bytes, size_t size, const struct message_owner *owner)
{
    struct unpacker unpacker = {L, reader_of(bytes, size), bytes, size, owner};
    int count = 0;
    for (; reader_left(&unpacker.reader) > 0; count++) {
        if (count % SLOTS_PER_LEVEL == 0)
            luaL_checkstack(L, 2 * SLOTS_PER_LEVEL, "too many values to unpack");
        struct item item;
        unpack_value(&unpacker, &item);
    }
    return count;
}

int codec_unpack(lua_State *L, const void *bytes, size_t size)
{
    return unpack(L, bytes, size, NULL);
}

int codec_unpack_message(lua_State *L, const struct message *message)
{
    return unpack(L, message->data, message->size, message->owner);
}
