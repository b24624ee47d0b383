/* Walks Lua values once, writing as it goes. A table starts out as an array with a one-byte header,
 * and what is written of it is patched when it turns out to be a map or to need a longer header.
 *
 * Each step takes `at`, where it is to write, and returns where the next one is to, which may be in
 * a new block. NULL means that a hasty attempt has given up. */
#include "node/codec/packer.h"
#include "node/codec/scalar.h"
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
    LEVELS_AT_A_TIME = 2,
    INDEX_BYTES_MAX = 5,
};

static char *refuse_size(struct packer *packer)
{
    packer->depth = 0;
    const char *limit = packer->limit == route_max_message() ? "max_message" : "the limit";
    return packer_refuse(packer, "makes the message too large: %s is %I bytes", limit,
                         (lua_Integer)packer->limit);
}

static char *refuse_depth(struct packer *packer)
{
    return packer_refuse(packer, "is too deep: tables nest %d levels at most", CODEC_MAX_DEPTH);
}

static inline size_t offset_of(const struct packer *packer, const char *at)
{
    return (size_t)(at - packer->bytes);
}

static NEVER_INLINE char *grow(struct packer *packer, const char *at, size_t room)
{
    size_t size = offset_of(packer, at);
    /* Room is asked for by the worst case, so the exact check comes after the arguments. */
    if (size > packer->limit || room > packer->limit)
        return refuse_size(packer);
    size_t capacity = MAX_OF(2 * size, size + room) + sizeof packer->small;
    packer->bytes = packer->bytes == packer->small
                        ? memcpy(must_alloc(capacity), packer->small, size)
                        : must_realloc(packer->bytes, capacity);
    packer->end = packer->bytes + capacity;
    return packer->bytes + size;
}

static ALWAYS_INLINE bool make_room(struct packer *packer, char **at, size_t room)
{
    return LIKELY(room <= (size_t)(packer->end - *at)) || (*at = grow(packer, *at, room));
}

static char *pack_extension(struct packer *packer, char *at, enum extension_type type,
                            const void *body, size_t size)
{
    if (!make_room(packer, &at, WRITER_HEADER_MAX + size))
        return NULL;
    cursor_ext(&at, size, (int8_t)type);
    return cursor_copy(at, body, size);
}

static char *pack_shared(struct packer *packer, char *at, const struct view *view, uint32_t table)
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
    size_t size = reader_left(&bytes);
    if (snapshot->has_function && !packer->takes_functions && function_is_within(bytes))
        return packer_refuse(packer, "is a shared table that holds a function");
    if (!view->is_frozen || packer->reach != CODEC_THIS_NODE)
        return make_room(packer, &at, size) ? cursor_copy(at, bytes.at, size) : NULL;
    /* Its receiver may yet ask for the bytes, or pass the message on to another node. */
    packer->frozen_size += size;
    if (packer->frozen_size > packer_block_limit())
        return packer_refuse(packer, "brings the frozen values of one message to over 1 GiB");
    struct packed_frozen packed = {(uint32_t)(packer->frozen.size / sizeof(struct snapshot *)),
                                   table};
    snapshot_retain(snapshot);
    buffer_append(&packer->frozen, &snapshot, sizeof(struct snapshot *));
    return pack_extension(packer, at, EXTENSION_FROZEN, &packed, sizeof packed);
}

struct packed_pointer codec_pointer(lua_State *L, int index)
{
    return (struct packed_pointer){node_incarnation(), (uintptr_t)lua_touserdata(L, index)};
}

static char *pack_function(struct packer *packer, char *at, int index)
{
    lua_State *L = packer->L;
    if (!packer->careful)
        return NULL;
    const char *upvalue = lua_getupvalue(L, index, 1);
    if (upvalue)
        return packer_refuse(
            packer, "is a function with the upvalue '%s', so no other service could run it",
            upvalue);
    function_push_packed(L, index);
    at = pack_extension(packer, at, EXTENSION_FUNCTION, lua_tostring(L, -1), lua_rawlen(L, -1));
    lua_pop(L, 1);
    return at;
}

/* For what is rare, and for a scalar that has found no room. */
static NEVER_INLINE char *pack_other(struct packer *packer, char *at, int index, int type)
{
    lua_State *L = packer->L;
    if (type == LUA_TNIL || type == LUA_TBOOLEAN || type == LUA_TNUMBER || type == LUA_TSTRING) {
        at = grow(packer, at, WRITER_HEADER_MAX + lua_rawlen(L, index));
        return at ? scalar_write(L, index, type, at, packer->end) : NULL;
    }
    const struct view *frozen_string = view_at(L, index);
    if (frozen_string)
        return pack_shared(packer, at, frozen_string, 0);
    if (type == LUA_TFUNCTION && packer->takes_functions)
        return pack_function(packer, at, index);
    if (type != LUA_TLIGHTUSERDATA)
        return packer_refuse(packer, "is a %s", lua_typename(L, type));
    if (packer->reach == CODEC_OTHER_NODE)
        return packer_refuse(packer, "is a light userdata, and a pointer cannot leave its node");
    struct packed_pointer pointer = codec_pointer(L, index);
    return pack_extension(packer, at, EXTENSION_POINTER, &pointer, sizeof pointer);
}

static char *pack_table(struct packer *packer, char *at, int index, int top);

/* `top` is that of the stack. */
static ALWAYS_INLINE char *pack_value(struct packer *packer, char *at, int index, int top)
{
    int type = lua_type(packer->L, index);
    if (type == LUA_TTABLE)
        return pack_table(packer, at, index, top);
    char *next = scalar_write(packer->L, index, type, at, packer->end);
    return LIKELY(next) ? next : pack_other(packer, at, index, type);
}

/* ---- Tables */

/* Puts keys before the `count` values that were written as an array from `start` on. */
static NEVER_INLINE char *number_values(struct packer *packer, char *at, size_t start, size_t count)
{
    size_t size = offset_of(packer, at) - start, shift = count * INDEX_BYTES_MAX;
    if (!make_room(packer, &at, shift))
        return NULL;
    at = packer->bytes + start;
    struct reader values = reader_of(memmove(at + shift, at, size), size);
    for (size_t key = 1; key <= count; key++) {
        const char *value = values.at;
        reader_skip(&values, 1);
        cursor_uint64(&at, key);
        memmove(at, value, (size_t)(values.at - value));
        at += values.at - value;
    }
    return at;
}

/* Writes the header at `start`, where one byte was left for it. */
static ALWAYS_INLINE char *finish_table(struct packer *packer, char *at, size_t start, size_t count,
                                        bool is_array)
{
    if (UNLIKELY(count >= 16)) {
        size_t extra = count <= UINT16_MAX ? 2 : 4;
        if (!make_room(packer, &at, extra))
            return NULL;
        memmove(packer->bytes + start + extra, packer->bytes + start,
                offset_of(packer, at) - start);
        at += extra;
    }
    char *header = packer->bytes + start;
    if (is_array)
        cursor_array(&header, count);
    else
        cursor_map(&header, count);
    return at;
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

/* The walk's first key is on top, at `key`. */
static ALWAYS_INLINE char *pack_entries(struct packer *packer, char *at, int table, int key,
                                        bool has_iterator)
{
    lua_State *L = packer->L;
    if (!make_room(packer, &at, 1))
        return NULL;
    size_t start = offset_of(packer, at++), count = 0;
    int value = key + 1;
    packer->levels[packer->depth++] = (struct packer_level){table, key};
    bool has_entry;
    while ((has_entry = has_iterator ? call_iterator(L, key) : lua_next(L, table))) {
        lua_Integer position = lua_isinteger(L, key) ? lua_tointeger(L, key) : 0;
        if (position != (lua_Integer)count + 1) {
            if (position <= 0 || has_iterator || !is_hole(L, table, (lua_Integer)count, position))
                break;
            if (!make_room(packer, &at, LONGEST_HOLE))
                return NULL;
            for (; (lua_Integer)count + 1 < position; count++)
                cursor_nil(&at);
        }
        if (packer->end - at >= WRITER_HEADER_MAX && lua_isinteger(L, value))
            at = scalar_write_integer(L, value, at);
        else if (UNLIKELY(!(at = pack_value(packer, at, value, value))))
            return NULL;
        count++;
        lua_settop(L, key);
    }
    bool is_array = !has_entry;
    if (UNLIKELY(!is_array && count > 0) && !(at = number_values(packer, at, start + 1, count)))
        return NULL;
    for (; has_entry; has_entry = has_iterator ? call_iterator(L, key) : lua_next(L, table)) {
        if (UNLIKELY(!(at = pack_value(packer, at, key, value)) ||
                     !(at = pack_value(packer, at, value, value))))
            return NULL;
        count++;
        lua_settop(L, key);
    }
    packer->depth--;
    return finish_table(packer, at, start, count, is_array);
}

/* `__pairs` is on top. */
static NEVER_INLINE char *pack_through_pairs(struct packer *packer, char *at, int index)
{
    lua_State *L = packer->L;
    int below = lua_gettop(L) - 1;
    lua_pushvalue(L, index);
    lua_call(L, 1, 3);
    at = pack_entries(packer, at, index, below + 3, true);
    lua_settop(L, below);
    return at;
}

static char *pack_table(struct packer *packer, char *at, int index, int top)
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
    if (UNLIKELY(top + SLOTS_PER_LEVEL > packer->stack_end)) {
        if (!lua_checkstack(L, LEVELS_AT_A_TIME * SLOTS_PER_LEVEL))
            return packer_refuse(packer, "does not fit on the Lua stack");
        packer->stack_end = top + LEVELS_AT_A_TIME * SLOTS_PER_LEVEL;
    }
    if (UNLIKELY(lua_getmetatable(L, index))) {
        lua_pop(L, 1);
        uint32_t table;
        const struct view *view = proxy_view(L, index, &table);
        if (view)
            return pack_shared(packer, at, view, table);
        if (!packer->careful)
            return NULL;
        if (luaL_getmetafield(L, index, "__pairs") != LUA_TNIL)
            return pack_through_pairs(packer, at, index);
    }
    lua_pushnil(L);
    return pack_entries(packer, at, index, top + 1, false);
}

/* ---- Runs */

static inline void start_empty(struct packer *packer)
{
    packer->bytes = packer->small;
    packer->end = packer->small + sizeof packer->small;
    packer->frozen = (struct buffer){0};
    packer->frozen_size = 0;
    packer->depth = packer->stack_end = 0;
}

void packer_discard(struct packer *packer)
{
    for (size_t i = 0; i < packer->frozen.size / sizeof(struct snapshot *); i++)
        snapshot_release(((struct snapshot **)packer->frozen.bytes)[i]);
    buffer_free(&packer->frozen);
    if (packer->bytes != packer->small)
        free_of_size(packer->bytes, offset_of(packer, packer->end));
    start_empty(packer);
}

static int pack_carefully(lua_State *L)
{
    struct packer *packer = lua_touserdata(L, 1);
    packer->careful = true;
    char *at = packer->bytes;
    for (int index = 2, last = lua_gettop(L); index <= last; index++) {
        packer->argument = index - 1;
        at = pack_value(packer, at, index, last);
        if (offset_of(packer, at) > packer->limit)
            refuse_size(packer);
    }
    packer->size = offset_of(packer, at);
    return 0;
}

static NEVER_INLINE void pack_again(struct packer *packer, int first, int last)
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
    char *at = packer->bytes;
    for (int index = first; index <= last && LIKELY(at); index++)
        at = pack_value(packer, at, index, last);
    if (LIKELY(at && offset_of(packer, at) <= packer->limit))
        packer->size = offset_of(packer, at);
    else
        pack_again(packer, first, last);
}
