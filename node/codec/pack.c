/* Walks Lua values once, writing as it goes. A table starts out as an array with a one-byte header,
 * and what is written of it is patched when it turns out to be a map or to need a longer header. */
#include "node/codec/packer.h"
#include "node/codec/writer.h"
#include "node/node.h"
#include "node/service/route.h"
#include "node/shared/frozen.h"
#include "node/shared/function.h"

enum {
    /* Real data is seldom this deep, so the search for a cycle costs it nothing. */
    CYCLE_SEARCH_DEPTH = 12,
    /* Longer runs of nil are left out, so that a sparse table stays small. */
    LONGEST_HOLE = 64,
    /* A walk keeps an iterator, its state, a key and a value, and makes calls above them. */
    SLOTS_PER_LEVEL = 8,
    INDEX_BYTES_MAX = 5,
};

static bool refuse_size(struct packer *packer)
{
    packer->depth = 0;
    const char *limit = packer->limit == route_max_message() ? "max_message" : "the limit";
    return packer_refuse(packer, "makes the message too large: %s is %I bytes", limit,
                         (lua_Integer)packer->limit);
}

static bool grow(struct packer *packer, size_t room)
{
    struct buffer *out = &packer->out;
    /* Room is asked for by the worst case, so the exact check comes after each argument. */
    if (out->size > packer->limit || room > packer->limit)
        return refuse_size(packer);
    if (out->bytes != packer->small) {
        buffer_grow(out, room);
        return true;
    }
    size_t size = out->size;
    *out = (struct buffer){0};
    buffer_grow(out, size + room + sizeof packer->small);
    buffer_append(out, packer->small, size);
    return true;
}

/* Comes before every write, for the writer's own way of growing cannot move `small`. */
static inline bool make_room(struct packer *packer, size_t room)
{
    return LIKELY(room <= packer->out.capacity - packer->out.size) || grow(packer, room);
}

static bool pack_extension(struct packer *packer, enum extension_type type, const void *body,
                           size_t size)
{
    if (!make_room(packer, WRITER_HEADER_MAX + size))
        return false;
    writer_ext(&packer->out, size, (int8_t)type);
    buffer_append(&packer->out, body, size);
    return true;
}

static bool refuse_depth(struct packer *packer)
{
    return packer_refuse(packer, "is too deep: tables nest %d levels at most", CODEC_MAX_DEPTH);
}

static bool pack_shared(struct packer *packer, const struct view *view, uint32_t table)
{
    struct snapshot *snapshot = view->snapshot;
    if (!snapshot)
        return packer_refuse(packer, "is a shared table that an update has removed");
    if (packer->depth + snapshot->depth > CODEC_MAX_DEPTH)
        return refuse_depth(packer);
    if (snapshot->has_pointer && packer->reach == CODEC_OTHER_NODE)
        return packer_refuse(packer,
                             "is shared data with a light userdata, which cannot leave its node");
    struct reader bytes = snapshot_bytes(snapshot, table);
    if (snapshot->has_function && !packer->takes_functions && function_is_within(bytes))
        return packer_refuse(packer, "is a shared table that holds a function");
    if (!view->is_frozen || packer->reach != CODEC_THIS_NODE) {
        if (!make_room(packer, reader_left(&bytes)))
            return false;
        buffer_append(&packer->out, bytes.at, reader_left(&bytes));
        return true;
    }
    /* Its receiver may yet ask for the bytes, or pass the message on to another node. */
    packer->frozen_size += reader_left(&bytes);
    if (packer->frozen_size > packer_block_limit())
        return packer_refuse(packer, "brings the frozen values of one message to over 1 GiB");
    struct packed_frozen packed = {(uint32_t)(packer->frozen.size / sizeof(struct snapshot *)),
                                   table};
    snapshot_retain(snapshot);
    buffer_append(&packer->frozen, &snapshot, sizeof(struct snapshot *));
    return pack_extension(packer, EXTENSION_FROZEN, &packed, sizeof packed);
}

struct packed_pointer codec_pointer(lua_State *L, int index)
{
    return (struct packed_pointer){node_incarnation(), (uintptr_t)lua_touserdata(L, index)};
}

static bool pack_table(struct packer *packer, int index);

static bool pack_function(struct packer *packer, int index)
{
    lua_State *L = packer->L;
    if (!packer->careful)
        return false;
    const char *upvalue = lua_getupvalue(L, index, 1);
    if (upvalue)
        return packer_refuse(
            packer, "is a function with the upvalue '%s', so no other service could run it",
            upvalue);
    function_push_packed(L, index);
    pack_extension(packer, EXTENSION_FUNCTION, lua_tostring(L, -1), lua_rawlen(L, -1));
    lua_pop(L, 1);
    return true;
}

static bool pack_other(struct packer *packer, int index, int type)
{
    lua_State *L = packer->L;
    const struct view *frozen_string = view_at(L, index);
    if (frozen_string)
        return pack_shared(packer, frozen_string, 0);
    if (type == LUA_TFUNCTION && packer->takes_functions)
        return pack_function(packer, index);
    if (type != LUA_TLIGHTUSERDATA)
        return packer_refuse(packer, "is a %s", lua_typename(L, type));
    if (packer->reach == CODEC_OTHER_NODE)
        return packer_refuse(packer, "is a light userdata, and a pointer cannot leave its node");
    struct packed_pointer pointer = codec_pointer(L, index);
    return pack_extension(packer, EXTENSION_POINTER, &pointer, sizeof pointer);
}

static inline __attribute__((always_inline)) bool pack_value(struct packer *packer, int index)
{
    lua_State *L = packer->L;
    struct buffer *out = &packer->out;
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        size_t size;
        const char *bytes = lua_tolstring(L, index, &size);
        if (!make_room(packer, INDEX_BYTES_MAX + size))
            return false;
        writer_string(out, bytes, size);
        return true;
    }
    if (!make_room(packer, WRITER_HEADER_MAX))
        return false;
    switch (type) {
    case LUA_TNUMBER:
        if (lua_isinteger(L, index))
            writer_int64(out, lua_tointeger(L, index));
        else
            writer_double(out, lua_tonumber(L, index));
        return true;
    case LUA_TBOOLEAN:
        writer_boolean(out, lua_toboolean(L, index));
        return true;
    case LUA_TNIL:
        writer_nil(out);
        return true;
    case LUA_TTABLE:
        return pack_table(packer, index);
    default:
        return pack_other(packer, index, type);
    }
}

/* Puts keys before the `count` values that were written as an array from `start` on. */
static bool number_values(struct packer *packer, size_t start, size_t count)
{
    struct buffer *out = &packer->out;
    size_t size = out->size - start, shift = count * INDEX_BYTES_MAX;
    if (!make_room(packer, shift))
        return false;
    struct reader values =
        reader_of(memmove(out->bytes + start + shift, out->bytes + start, size), size);
    out->size = start;
    for (size_t key = 1; key <= count; key++) {
        const char *value = values.at;
        reader_skip(&values, 1);
        writer_uint64(out, key);
        memmove(out->bytes + out->size, value, (size_t)(values.at - value));
        out->size += (size_t)(values.at - value);
    }
    return true;
}

/* Writes the header at `start`, where one byte was left for it. */
static bool finish_table(struct packer *packer, size_t start, size_t count, bool is_array)
{
    struct buffer *out = &packer->out;
    size_t extra = count < 16 ? 0 : count <= UINT16_MAX ? 2 : 4, end = out->size + extra;
    if (extra > 0) {
        if (!make_room(packer, extra))
            return false;
        memmove(out->bytes + start + extra, out->bytes + start, out->size - start);
    }
    out->size = start;
    if (is_array)
        writer_array(out, count);
    else
        writer_map(out, count);
    out->size = end;
    return true;
}

/* Whether only nils lie between `count` and `key`, within the table's length. Such holes are
 * written out, so that the copy has the same length. */
static bool is_hole(lua_State *L, int table, lua_Integer count, lua_Integer key)
{
    if (key <= count || key - count > LONGEST_HOLE || (lua_Unsigned)key > lua_rawlen(L, table))
        return false;
    for (lua_Integer i = count + 1; i < key; i++) {
        int type = lua_rawgeti(L, table, i);
        lua_pop(L, 1);
        if (type != LUA_TNIL)
            return false;
    }
    return true;
}

/* As lua_next(), for the iterator and state that lie below the key. */
static bool call_iterator(lua_State *L, int key)
{
    lua_pushvalue(L, key - 2);
    lua_pushvalue(L, key - 1);
    lua_rotate(L, key, -1);
    lua_call(L, 2, 2);
    return !lua_isnil(L, key);
}

/* The walk's first key is on top. */
static inline __attribute__((always_inline)) bool pack_entries(struct packer *packer, int table,
                                                               bool has_iterator)
{
    lua_State *L = packer->L;
    int key = lua_gettop(L);
    size_t start = packer->out.size++, count = 0;
    bool is_array = true;
    packer->levels[packer->depth++] = (struct packer_level){table, key};
    while (has_iterator ? call_iterator(L, key) : lua_next(L, table)) {
        if (is_array) {
            lua_Integer position = lua_isinteger(L, key) ? lua_tointeger(L, key) : 0;
            is_array = position == (lua_Integer)count + 1;
            if (!is_array && position > 0 && !has_iterator &&
                is_hole(L, table, (lua_Integer)count, position)) {
                if (!make_room(packer, LONGEST_HOLE))
                    return false;
                for (is_array = true; (lua_Integer)count + 1 < position; count++)
                    writer_nil(&packer->out);
            }
            if (!is_array && count > 0 && !number_values(packer, start + 1, count))
                return false;
        }
        if ((!is_array && !pack_value(packer, key)) || !pack_value(packer, key + 1))
            return false;
        count++;
        lua_settop(L, key);
    }
    packer->depth--;
    return finish_table(packer, start, count, is_array);
}

static bool pack_through_pairs(struct packer *packer, int index)
{
    lua_State *L = packer->L;
    int below = lua_gettop(L) - 1;
    lua_pushvalue(L, index);
    lua_call(L, 1, 3);
    bool packed = pack_entries(packer, index, true);
    lua_settop(L, below);
    return packed;
}

static bool pack_table(struct packer *packer, int index)
{
    lua_State *L = packer->L;
    if (UNLIKELY(packer->depth >= CYCLE_SEARCH_DEPTH)) {
        /* A walk in a cycle repeats itself, so it soon meets the table at half its depth. */
        bool is_suspect = packer->depth == CODEC_MAX_DEPTH ||
                          lua_rawequal(L, index, packer->levels[packer->depth / 2].table);
        if (is_suspect && packer_find_cycle(packer, index))
            return packer_refuse(packer, "closes a cycle: it is a table that contains itself");
        if (packer->depth == CODEC_MAX_DEPTH)
            return refuse_depth(packer);
    }
    if (UNLIKELY(!lua_checkstack(L, SLOTS_PER_LEVEL)))
        return packer_refuse(packer, "does not fit on the Lua stack");
    if (UNLIKELY(lua_getmetatable(L, index))) {
        lua_pop(L, 1);
        uint32_t table;
        const struct view *view = proxy_view(L, index, &table);
        if (view)
            return pack_shared(packer, view, table);
        if (!packer->careful)
            return false;
        if (luaL_getmetafield(L, index, "__pairs") != LUA_TNIL)
            return pack_through_pairs(packer, index);
    }
    lua_pushnil(L);
    return pack_entries(packer, index, false);
}

static inline bool pack_arguments(struct packer *packer, int first, int last)
{
    for (int index = first; index <= last; index++) {
        packer->argument = index - first + 1;
        if (!pack_value(packer, index))
            return false;
        if (UNLIKELY(packer->out.size > packer->limit))
            return refuse_size(packer);
    }
    return true;
}

static int pack_carefully(lua_State *L)
{
    struct packer *packer = lua_touserdata(L, 1);
    packer->careful = true;
    pack_arguments(packer, 2, lua_gettop(L));
    return 0;
}

static inline void start_empty(struct packer *packer)
{
    packer->out = (struct buffer){packer->small, 0, sizeof packer->small};
    packer->frozen = (struct buffer){0};
    packer->frozen_size = 0;
    packer->depth = 0;
}

void packer_discard(struct packer *packer)
{
    for (size_t i = 0; i < packer->frozen.size / sizeof(struct snapshot *); i++)
        snapshot_release(((struct snapshot **)packer->frozen.bytes)[i]);
    buffer_free(&packer->frozen);
    if (packer->out.bytes != packer->small)
        buffer_free(&packer->out);
    start_empty(packer);
}

static void pack_again(struct packer *packer, int first, int last)
{
    lua_State *L = packer->L;
    packer_discard(packer);
    lua_settop(L, last);
    luaL_checkstack(L, last - first + 3, "too many values to pack");
    lua_pushcfunction(L, pack_carefully);
    lua_pushlightuserdata(L, packer);
    for (int index = first; index <= last; index++)
        lua_pushvalue(L, index);
    if (lua_pcall(L, last - first + 2, 0, 0) != LUA_OK) {
        packer_discard(packer);
        lua_error(L);
    }
}

void packer_run(struct packer *packer, int first)
{
    start_empty(packer);
    int last = lua_gettop(packer->L);
    if (UNLIKELY(!pack_arguments(packer, first, last)))
        pack_again(packer, first, last);
}
