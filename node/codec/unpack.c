/* Makes Lua values of any msgpack. It owns no memory, so it may raise anywhere. */
#include "node/codec/codec.h"
#include "node/codec/format.h"
#include "node/node.h"
#include "node/shared/frozen.h"

#include <limits.h>
#include <math.h>

enum {
    /* The stack is checked for so many at a time. */
    ARGUMENTS_AT_A_TIME = 8,
    LEVELS_AT_A_TIME = 4,
    SLOTS_PER_LEVEL = 3,
    SLOTS_TO_RAISE = 4,
    KEY_BITS = 5,
    /* Shorter input seldom repeats a key, and a larger map is seldom one of many alike. */
    FEWEST_BYTES_WITH_KEYS = 128,
    LARGEST_RECORD = 64,
};

/* Records in a list have the same keys, and to copy a string on the stack costs a fifth of finding
 * it in Lua's table of strings. A key of up to 15 bytes is known by its two ends. */
struct known_keys {
    int first_index; /* on the stack */
    struct key_ends {
        uint64_t head, tail;
    } ends[1 << KEY_BITS];
};

struct unpacker {
    lua_State *L;
    const char *start, *end;
    const struct message_owner *owner;
    /* Every value takes a byte. So all headers together may claim no more values than there are
     * bytes, which bounds the memory that presized tables take. */
    size_t unclaimed;
    int depth, depth_with_room;
    struct known_keys *keys; /* or NULL */
};

static _Noreturn void malformed(const struct unpacker *unpacker, const char *at, const char *fault)
{
    luaL_error(unpacker->L, "cannot unpack: %s at byte %I of %I", fault,
               (lua_Integer)(at - unpacker->start), (lua_Integer)(unpacker->end - unpacker->start));
    __builtin_unreachable();
}

static inline void make_room(lua_State *L, int slots)
{
    if (UNLIKELY(!lua_checkstack(L, slots + SLOTS_TO_RAISE)))
        luaL_error(L, "cannot unpack: the values do not fit on the Lua stack");
}

static void push_extension(lua_State *L, struct item item)
{
    struct packed_pointer pointer;
    if (item.extension != EXTENSION_POINTER || item.size != sizeof pointer)
        luaL_error(L, "cannot unpack: msgpack extension %d is no Lua value", item.extension);
    memcpy(&pointer, item.bytes, sizeof pointer);
    if (pointer.incarnation != node_incarnation())
        luaL_error(L, "cannot unpack: a light userdata is a pointer into another process");
    lua_pushlightuserdata(L, (void *)(uintptr_t)pointer.address);
}

static ALWAYS_INLINE void push_scalar(lua_State *L, const struct item *item)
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
        push_extension(L, *item);
        break;
    default:
        lua_pushnil(L);
    }
}

void codec_push_scalar(lua_State *L, const struct item *item)
{
    push_scalar(L, item);
}

static NEVER_INLINE void unpack_extension(const struct unpacker *unpacker, const char *at)
{
    struct item item = {0};
    reader_next(&(struct reader){at, unpacker->end}, &item);
    uint32_t table;
    struct snapshot *snapshot = frozen_resolve(unpacker->owner, &item, &table);
    if (snapshot)
        frozen_push(unpacker->L, snapshot, table);
    else
        push_extension(unpacker->L, item);
}

/* These take the position of what they push, and return the position after it. */

static const char *unpack_table(struct unpacker *unpacker, const char *at, bool is_map,
                                uint32_t count);
static const char *unpack_outermost(struct unpacker *unpacker, const char *at, bool is_map,
                                    uint32_t count);

enum role {
    AS_ARGUMENT,
    AS_KEY,
    AS_VALUE
};

static ALWAYS_INLINE const char *unpack_value(struct unpacker *unpacker, lua_State *L,
                                              const char *at, enum role role)
{
    struct reader reader = {at, unpacker->end};
    struct item item;
    if (UNLIKELY(!reader_next(&reader, &item)))
        malformed(unpacker, at, "the data is cut short or is not msgpack");
    if (role == AS_KEY &&
        UNLIKELY(item.kind == ITEM_NIL || (item.kind == ITEM_FLOAT && isnan(item.number))))
        malformed(unpacker, at, "a key is nil or NaN");
    if (item.kind == ITEM_ARRAY || item.kind == ITEM_MAP)
        return (role == AS_ARGUMENT ? unpack_outermost : unpack_table)(
            unpacker, reader.at, item.kind == ITEM_MAP, item.size);
    if (UNLIKELY(item.kind == ITEM_EXTENSION))
        unpack_extension(unpacker, at);
    else
        push_scalar(L, &item);
    return reader.at;
}

static ALWAYS_INLINE const char *unpack_record_key(struct unpacker *unpacker, lua_State *L,
                                                   const char *at)
{
    struct key_ends ends = {0};
    size_t size = (size_t)(unpacker->end - at) < sizeof ends ? SIZE_MAX : (uint8_t)*at - 0xa0U;
    if (UNLIKELY(size >= sizeof ends))
        return unpack_value(unpacker, L, at, AS_KEY);
    memcpy(&ends.head, at, sizeof ends.head);
    if (size < sizeof ends.head)
        ends.head = le64toh(ends.head) << (56 - 8 * size);
    else
        memcpy(&ends.tail, at + 1 + size - sizeof ends.tail, sizeof ends.tail);
    int slot =
        (int)((ends.head ^ ends.head >> 32 ^ ends.tail) * 0x9e3779b97f4a7c15U >> (64 - KEY_BITS));
    struct known_keys *keys = unpacker->keys;
    if (keys->ends[slot].head == ends.head && keys->ends[slot].tail == ends.tail) {
        lua_pushvalue(L, keys->first_index + slot);
    } else {
        lua_pushlstring(L, at + 1, size);
        lua_copy(L, -1, keys->first_index + slot);
        keys->ends[slot] = ends;
    }
    return at + 1 + size;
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

static inline const char *unpack_map(struct unpacker *unpacker, const char *at, uint32_t count)
{
    lua_State *L = unpacker->L;
    bool is_mixed = count > 0 && *at == 1;
    bool is_record = unpacker->keys && unpacker->depth > 1 && count <= LARGEST_RECORD;
    uint32_t positions =
        is_mixed ? codec_count_positions((struct reader){at, unpacker->end}, count) : 0;
    lua_createtable(L, (int)positions, (int)(count - positions));
    for (; count > 0; count--) {
        at = is_record ? unpack_record_key(unpacker, L, at) : unpack_value(unpacker, L, at, AS_KEY);
        at = unpack_value(unpacker, L, at, AS_VALUE);
        lua_rawset(L, -3);
    }
    return at;
}

static const char *unpack_table(struct unpacker *unpacker, const char *at, bool is_map,
                                uint32_t count)
{
    lua_State *L = unpacker->L;
    size_t claimed = is_map ? (size_t)count * 2 : count;
    if (UNLIKELY(claimed > unpacker->unclaimed || count > INT_MAX))
        malformed(unpacker, at, "a table claims more than the data holds");
    unpacker->unclaimed -= claimed;
    if (UNLIKELY(++unpacker->depth > unpacker->depth_with_room)) {
        if (unpacker->depth > CODEC_MAX_DEPTH)
            malformed(unpacker, at, "tables nest too deep");
        unpacker->depth_with_room =
            MIN_OF(unpacker->depth_with_room + LEVELS_AT_A_TIME, CODEC_MAX_DEPTH);
        /* For the levels above too, since the next branch may take more slots for each. */
        make_room(L, unpacker->depth_with_room * SLOTS_PER_LEVEL);
    }
    if (is_map) {
        at = unpack_map(unpacker, at, count);
    } else {
        lua_createtable(L, (int)count, 0);
        for (uint32_t i = 1; i <= count; i++) {
            at = unpack_value(unpacker, L, at, AS_VALUE);
            lua_rawseti(L, -2, i);
        }
    }
    unpacker->depth--;
    return at;
}

static NEVER_INLINE const char *unpack_outermost(struct unpacker *unpacker, const char *at,
                                                 bool is_map, uint32_t count)
{
    lua_State *L = unpacker->L;
    unpacker->depth = unpacker->depth_with_room = 0;
    unpacker->keys = NULL;
    if (unpacker->end - at < FEWEST_BYTES_WITH_KEYS)
        return unpack_table(unpacker, at, is_map, count);
    struct known_keys keys = {lua_gettop(L) + 1};
    make_room(L, COUNT_OF(keys.ends));
    lua_settop(L, keys.first_index + (int)COUNT_OF(keys.ends) - 1);
    unpacker->keys = &keys;
    at = unpack_table(unpacker, at, is_map, count);
    unpacker->keys = NULL;
    lua_copy(L, -1, keys.first_index);
    lua_settop(L, keys.first_index);
    return at;
}

static int unpack(lua_State *L, const char *at, size_t size, const struct message_owner *owner)
{
    if (size == 0)
        return 0;
    struct unpacker unpacker;
    unpacker.L = L;
    unpacker.start = at;
    unpacker.end = at + size;
    unpacker.owner = owner;
    unpacker.unclaimed = size;
    for (int count = 0;;) {
        make_room(L, ARGUMENTS_AT_A_TIME);
        do {
            at = unpack_value(&unpacker, L, at, AS_ARGUMENT);
            count++;
            if (at == unpacker.end)
                return count;
        } while (count % ARGUMENTS_AT_A_TIME != 0);
    }
}

int codec_unpack_scalars(lua_State *L, const struct message *message, int most)
{
    struct reader reader = reader_of(message->data, message->size);
    struct item item;
    int count = 0;
    for (; reader.at < reader.end; count++) {
        if (count == most || !reader_next(&reader, &item) || item.kind == ITEM_ARRAY ||
            item.kind == ITEM_MAP || item.kind == ITEM_EXTENSION)
            return -1;
        push_scalar(L, &item);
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
