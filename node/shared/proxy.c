/* Reading through a proxy.
 *
 * A proxy starts cold: it is two raw fields, and every read is a call of C that looks in the
 * snapshot. A table that is read often turns hot: it gets a metatable of its own whose
 * `__index` is a cache, so that the VM finds its fields without leaving Lua. The cache is weak, and
 * goes with the proxy, so what a reader has stopped using is collected either way. A small hot
 * table that is often asked for what it lacks gets a complete cache. */
#include "node/shared/proxy.h"

#include "node/codec/format.h"
#include "node/shared/function.h"

enum {
    /* A cold read turns its table hot by chance, which needs no count in each proxy. The odds
     * against are this many to one, and more for each entry. */
    HEAT_ODDS = 24,
    HEAT_ODDS_PER_ENTRY = 4,
    SMALL_TABLE = 64,
    PRESIZED_POSITIONS = 8,
    PRESIZED_PAIRS = 4,
    LONGEST_CACHED_STRING = 1024,
    PLACE_SLOTS = 3, /* what push_view() pushes */
    SLOTS_TO_READ = 16,
};

#define VIEW_UPVALUE lua_upvalueindex(1)

/* A proxy or its cache, resolved. */
struct place {
    struct view *view;
    int view_index;
    const struct snapshot *snapshot;
    const struct snapshot_table *table;
    uint32_t number;
};

static ALWAYS_INLINE struct place place_in(lua_State *L, struct view *view, int view_index,
                                           uint32_t number)
{
    const struct snapshot *snapshot = view->snapshot;
    if (UNLIKELY(!snapshot || number >= snapshot->table_count)) {
        luaL_error(L, "this shared table no longer exists: an update has removed it");
        __builtin_unreachable();
    }
    return (struct place){view, view_index, snapshot, &snapshot->tables[number], number};
}

/* With the metatable of the table at an absolute `index` on top, adds two values for a proxy, of
 * which the last is its view. Otherwise it pops the metatable. */
static struct view *add_view(lua_State *L, int index, uint32_t *table)
{
    if (LIKELY(lua_rawgetp(L, index, &proxy_table_key) != LUA_TNUMBER)) {
        lua_pop(L, 2);
        return NULL;
    }
    *table = (uint32_t)lua_tointeger(L, -1);
    lua_getfield(L, -2, "__metatable");
    struct view *view = view_at(L, -1);
    if (view && (!view->snapshot || *table < view->snapshot->table_count))
        return view;
    lua_pop(L, PLACE_SLOTS);
    return NULL;
}

/* For a proxy, pushes three values, of which the last is its view. Otherwise it pushes nothing. */
static ALWAYS_INLINE struct view *push_view(lua_State *L, int index, uint32_t *table)
{
    if (LIKELY(!lua_getmetatable(L, index)))
        return NULL;
    return add_view(L, index < 0 && index > LUA_REGISTRYINDEX ? lua_gettop(L) + index : index,
                    table);
}

struct view *proxy_view(lua_State *L, int index, uint32_t *table)
{
    struct view *view = push_view(L, index, table);
    if (view)
        lua_pop(L, PLACE_SLOTS);
    return view;
}

bool proxy_push_view(lua_State *L, int index)
{
    uint32_t table;
    if (!push_view(L, index, &table))
        return false;
    lua_copy(L, -1, -PLACE_SLOTS);
    lua_pop(L, PLACE_SLOTS - 1);
    return true;
}

/* As push_view(), and with room to read. */
static ALWAYS_INLINE bool find_place(lua_State *L, int index, struct place *place)
{
    uint32_t number;
    struct view *view = push_view(L, index, &number);
    if (LIKELY(!view))
        return false;
    luaL_checkstack(L, SLOTS_TO_READ, NULL);
    *place = place_in(L, view, lua_gettop(L), number);
    return true;
}

/* The entry whose key is at `index`, or SNAPSHOT_NONE, which is also a choice for `likely`. */
static ALWAYS_INLINE uint32_t find_entry(lua_State *L, const struct place *place, int index,
                                         int type, uint32_t likely)
{
    struct item key = {0};
    struct packed_pointer pointer;
    switch (type) {
    case LUA_TSTRING: {
        size_t size;
        key.kind = ITEM_STRING;
        key.bytes = lua_tolstring(L, index, &size);
        key.size = (uint32_t)MIN_OF(size, UINT32_MAX);
        break;
    }
    case LUA_TNUMBER: {
        int is_whole;
        key.integer = lua_tointegerx(L, index, &is_whole);
        key.kind = is_whole ? ITEM_INTEGER : ITEM_FLOAT;
        if (!is_whole)
            key.number = lua_tonumber(L, index);
        break;
    }
    case LUA_TBOOLEAN:
        key = (struct item){ITEM_BOOLEAN, .boolean = lua_toboolean(L, index)};
        break;
    case LUA_TLIGHTUSERDATA:
        pointer = codec_pointer(L, index);
        key = (struct item){ITEM_EXTENSION, sizeof pointer, .bytes = (const char *)&pointer};
        break;
    default:
        return SNAPSHOT_NONE;
    }
    if (snapshot_is_position(place->table, &key))
        return (uint32_t)key.natural - 1;
    return likely == SNAPSHOT_NONE
               ? snapshot_find(place->snapshot, place->table, &key)
               : snapshot_find_likely(place->snapshot, place->table, &key, likely);
}

/* Pushes an entry's value, or nil for none, above whatever else it took. */
static inline void fetch_value(lua_State *L, const struct place *place, uint32_t entry)
{
    if (entry == SNAPSHOT_NONE) {
        lua_pushnil(L);
        return;
    }
    uint32_t word = snapshot_value(place->snapshot, place->table, entry);
    if (word & SNAPSHOT_TABLE_BIT) {
        view_fetch_table(L, place->view, place->view_index, word & ~SNAPSHOT_TABLE_BIT);
    } else {
        struct item item = snapshot_scalar(place->snapshot, word);
        if (UNLIKELY(item.extension == EXTENSION_FUNCTION && place->snapshot->is_own))
            function_fetch(L, place->view_index, word);
        else
            codec_push_scalar(L, &item);
    }
}

/* The same for the key at an absolute `index`. Returns whether the table has it. */
static inline bool fetch_field(lua_State *L, const struct place *place, int index)
{
    uint32_t entry = find_entry(L, place, index, lua_type(L, index), SNAPSHOT_NONE);
    fetch_value(L, place, entry);
    return entry != SNAPSHOT_NONE;
}

/* Pushes the value and then the key that follow the key at an absolute `index`, above whatever else
 * it took. False means that there are none. */
static bool fetch_next(lua_State *L, const struct place *place, int index)
{
    const struct snapshot *snapshot = place->snapshot;
    uint32_t *walked = &place->view->walked[place->number % COUNT_OF(place->view->walked)];
    uint32_t entry = 0, end = snapshot_entries(place->table);
    int type = lua_type(L, index);
    if (type != LUA_TNIL) {
        entry = find_entry(L, place, index, type, *walked);
        if (entry++ == SNAPSHOT_NONE)
            luaL_error(L, "invalid key to 'next': it is not in this version of the shared table");
    }
    while (entry < end && snapshot_is_nil(snapshot, snapshot_value(snapshot, place->table, entry)))
        entry++;
    if (entry == end)
        return false;
    fetch_value(L, place, entry);
    if (entry < place->table->positions) {
        lua_pushinteger(L, (lua_Integer)entry + 1);
    } else {
        *walked = entry;
        struct item key =
            snapshot_scalar(snapshot, snapshot_key_word(snapshot, place->table, entry));
        codec_push_scalar(L, &key);
    }
    return true;
}

int proxy_rawget(lua_State *L, int index)
{
    struct place place;
    if (!find_place(L, index, &place))
        return lua_rawget(L, index);
    int key = place.view_index - PLACE_SLOTS;
    fetch_field(L, &place, key);
    lua_copy(L, -1, key);
    lua_settop(L, key);
    return lua_type(L, key);
}

static int replace_with_next(lua_State *L, const struct place *place)
{
    int key = place->view_index - PLACE_SLOTS;
    if (!fetch_next(L, place, key)) {
        lua_settop(L, key - 1);
        return 0;
    }
    lua_copy(L, -1, key);
    lua_copy(L, -2, key + 1);
    lua_settop(L, key + 1);
    return 1;
}

int proxy_next(lua_State *L, int index)
{
    struct place place;
    return find_place(L, index, &place) ? replace_with_next(L, &place) : lua_next(L, index);
}

lua_Unsigned proxy_rawlen(lua_State *L, int index)
{
    struct place place;
    if (!lua_istable(L, index) || !find_place(L, index, &place))
        return lua_rawlen(L, index);
    lua_pop(L, PLACE_SLOTS);
    return place.table->length;
}

/* ---- Metamethods */

/* For `next`, with the table's metatable above its two arguments. */
static NEVER_INLINE int next_of_object(lua_State *L)
{
    bool may_be_proxy = lua_rawgetp(L, 1, &proxy_table_key) != LUA_TNIL;
    lua_settop(L, 2);
    return may_be_proxy ? proxy_next(L, 1) : lua_next(L, 1);
}

int proxy_lua_next(lua_State *L)
{
    if (UNLIKELY(lua_type(L, 1) != LUA_TTABLE))
        luaL_checktype(L, 1, LUA_TTABLE);
    if (lua_gettop(L) != 2)
        lua_settop(L, 2);
    if (UNLIKELY(lua_getmetatable(L, 1)) ? next_of_object(L) : lua_next(L, 1))
        return 2;
    lua_pushnil(L);
    return 1;
}

/* `next`, with a short way for the proxies of the view that is its upvalue. */
static int iterate(lua_State *L)
{
    struct view *view = lua_touserdata(L, VIEW_UPVALUE);
    if (UNLIKELY(lua_gettop(L) != 2 || lua_type(L, 1) != LUA_TTABLE || !view->snapshot))
        return proxy_lua_next(L);
    lua_rawgetp(L, 1, &proxy_table_key);
    lua_Integer mark = lua_tointeger(L, -1);
    if (UNLIKELY(mark != proxy_mark(view->snapshot, (uint32_t)mark) || mark == 0))
        return proxy_lua_next(L);
    struct place place = place_in(L, view, VIEW_UPVALUE, (uint32_t)mark);
    if (!fetch_next(L, &place, 2)) {
        lua_pushnil(L);
        return 1;
    }
    lua_pushvalue(L, -2);
    return 2;
}

/* Its upvalue is the iterator. */
static int get_pairs(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

static void push_pairs(lua_State *L, int view_index)
{
    if (lua_getiuservalue(L, view_index, VIEW_PAIRS) != LUA_TNIL)
        return;
    lua_pushvalue(L, view_index);
    lua_pushcclosure(L, iterate, 1);
    lua_pushcclosure(L, get_pairs, 1);
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, view_index, VIEW_PAIRS);
}

/* For a metamethod, whose first argument is a proxy or a cache. */
static ALWAYS_INLINE struct place place_of_self(lua_State *L)
{
    if (UNLIKELY(lua_type(L, 1) != LUA_TTABLE))
        luaL_checktype(L, 1, LUA_TTABLE);
    lua_rawgetp(L, 1, &proxy_table_key);
    return place_in(L, lua_touserdata(L, VIEW_UPVALUE), VIEW_UPVALUE,
                    (uint32_t)lua_tointeger(L, -1));
}

static int refuse_write(lua_State *L)
{
    luaL_checkany(L, 2);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    codec_add_key(&text, 2, true);
    luaL_pushresult(&text);
    return luaL_error(L, "cannot set field %s: a shared table is read-only", lua_tostring(L, -1));
}

/* Replaces the value on top with a metatable that has it as `__index`, and room for `__len`. */
static void make_metatable(lua_State *L, int view_index, bool is_list)
{
    lua_createtable(L, 0, 4 + is_list);
    lua_insert(L, -2);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, refuse_write);
    lua_setfield(L, -2, "__newindex");
    push_pairs(L, view_index);
    lua_setfield(L, -2, "__pairs");
    lua_pushvalue(L, view_index);
    lua_setfield(L, -2, "__metatable");
}

static int get_known_length(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    return 1;
}

/* Pops a cache, for the proxy below it. */
static void set_cache(lua_State *L, int view_index, uint32_t length)
{
    make_metatable(L, view_index, length > 0);
    if (length > 0) {
        lua_pushinteger(L, length);
        lua_pushcclosure(L, get_known_length, 1);
        lua_setfield(L, -2, "__len");
    }
    lua_setmetatable(L, -2);
}

/* True by chance, and less often for a larger table. */
static inline bool is_time_to_heat(const struct place *place)
{
    struct view *view = place->view;
    uint64_t odds = HEAT_ODDS + (uint64_t)HEAT_ODDS_PER_ENTRY * snapshot_entries(place->table);
    view->dice = view->dice * 1664525 + 1013904223;
    return UNLIKELY(view->dice * odds <= UINT32_MAX);
}

static bool is_cacheable(lua_State *L, int index)
{
    return lua_type(L, index) != LUA_TSTRING || lua_rawlen(L, index) <= LONGEST_CACHED_STRING;
}

/* Gives the proxy a cache that has all of the table, so that the VM also knows by itself what is
 * absent. That one cannot be weak, so it is kept only for a while. */
static NEVER_INLINE void complete_cache(lua_State *L, const struct place *place)
{
    luaL_checkstack(L, 2 * SLOTS_TO_READ, NULL);
    lua_createtable(L, (int)place->table->positions, (int)place->table->pairs);
    int cache = lua_gettop(L), key = cache + 1;
    for (lua_pushnil(L); fetch_next(L, place, key); lua_settop(L, key)) {
        if (!is_cacheable(L, -1) || !is_cacheable(L, -2))
            return;
        lua_copy(L, -1, key);
        lua_insert(L, -2);
        lua_rawset(L, cache);
    }
    view_fetch_table(L, place->view, place->view_index, place->number);
    warmth_keep(L, place->view_index);
    lua_pushvalue(L, cache);
    set_cache(L, place->view_index, place->table->length);
}

static int fill_cache(lua_State *L)
{
    struct place place = place_of_self(L);
    if (!fetch_field(L, &place, 2)) {
        if (snapshot_entries(place.table) <= SMALL_TABLE && is_time_to_heat(&place)) {
            complete_cache(L, &place);
            lua_pushnil(L);
        }
    } else if (is_cacheable(L, -1)) {
        lua_pushvalue(L, 2);
        lua_pushvalue(L, -2);
        lua_rawset(L, 1);
    }
    return 1;
}

void proxy_turn_hot(lua_State *L, struct view *view, int view_index, uint32_t number)
{
    const struct snapshot_table table = *place_in(L, view, view_index, number).table;
    lua_createtable(L, (int)MIN_OF(table.positions, PRESIZED_POSITIONS),
                    (int)MIN_OF(table.pairs + 1, PRESIZED_PAIRS));
    lua_pushinteger(L, number);
    lua_rawsetp(L, -2, &proxy_table_key);
    if (lua_getiuservalue(L, view_index, VIEW_CACHE_METATABLE) == LUA_TNIL) {
        lua_createtable(L, 0, 2);
        lua_pushliteral(L, "v");
        lua_setfield(L, -2, "__mode");
        lua_pushvalue(L, view_index);
        lua_pushcclosure(L, fill_cache, 1);
        lua_setfield(L, -2, "__index");
        lua_copy(L, -1, -2);
        lua_setiuservalue(L, view_index, VIEW_CACHE_METATABLE);
    }
    lua_setmetatable(L, -2);
    set_cache(L, view_index, table.length);
}

/* For a metamethod of a cold proxy. */
static ALWAYS_INLINE struct place place_to_read(lua_State *L)
{
    struct place place = place_of_self(L);
    if (is_time_to_heat(&place)) {
        lua_pushvalue(L, 1);
        proxy_turn_hot(L, place.view, VIEW_UPVALUE, place.number);
        if (snapshot_entries(place.table) > SMALL_TABLE)
            warmth_keep(L, VIEW_UPVALUE);
    }
    return place;
}

static int read_cold(lua_State *L)
{
    struct place place = place_to_read(L);
    fetch_field(L, &place, 2);
    return 1;
}

static int get_length(lua_State *L)
{
    lua_pushinteger(L, place_to_read(L).table->length);
    return 1;
}

void proxy_push_metatable(lua_State *L, int view_index, bool is_list)
{
    enum view_part part = is_list ? VIEW_LIST_METATABLE : VIEW_MAP_METATABLE;
    if (lua_getiuservalue(L, view_index, (int)part) != LUA_TNIL)
        return;
    lua_pushvalue(L, view_index);
    lua_pushcclosure(L, read_cold, 1);
    make_metatable(L, view_index, is_list);
    if (is_list) {
        lua_pushvalue(L, view_index);
        lua_pushcclosure(L, get_length, 1);
        lua_setfield(L, -2, "__len");
    }
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, view_index, (int)part);
}
