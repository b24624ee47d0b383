/* Reading through a proxy.
 *
 * A proxy starts cold: it is two raw fields, and every read is a call of C that looks in the
 * snapshot. A table that is read often turns hot: it gets a metatable of its own whose
 * `__index` is a cache, so that the VM finds its fields without leaving Lua. The cache is weak, and
 * goes with the proxy, so what a reader has stopped using is collected either way. */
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
    SLOTS_TO_READ = 16,
};

#define VIEW_UPVALUE lua_upvalueindex(1)

/* A proxy or its cache, resolved. */
struct place {
    int view_index;
    const struct snapshot *snapshot;
    const struct snapshot_table *table;
    uint32_t number;
};

static inline struct place place_in(lua_State *L, int view_index, lua_Integer number)
{
    const struct snapshot *snapshot = ((struct view *)lua_touserdata(L, view_index))->snapshot;
    if (UNLIKELY(!snapshot || (lua_Unsigned)number >= snapshot->table_count)) {
        luaL_error(L, "this shared table no longer exists: an update has removed it");
        __builtin_unreachable();
    }
    return (struct place){view_index, snapshot, &snapshot->tables[number], (uint32_t)number};
}

/* For a proxy, pushes three values, of which the last is its view. Otherwise it pushes nothing. */
static struct view *push_view(lua_State *L, int index, uint32_t *table)
{
    if (!lua_getmetatable(L, index))
        return NULL;
    int top = lua_gettop(L) - 1;
    struct view *view = NULL;
    if (lua_rawgetp(L, index, &proxy_table_key) == LUA_TNUMBER) {
        *table = (uint32_t)lua_tointeger(L, -1);
        lua_getfield(L, -2, "__metatable");
        view = view_at(L, -1);
    }
    if (view && (!view->snapshot || *table < view->snapshot->table_count))
        return view;
    lua_settop(L, top);
    return NULL;
}

struct view *proxy_view(lua_State *L, int index, uint32_t *table)
{
    struct view *view = push_view(L, lua_absindex(L, index), table);
    if (view)
        lua_pop(L, 3);
    return view;
}

bool proxy_push_view(lua_State *L, int index)
{
    uint32_t table;
    if (!push_view(L, lua_absindex(L, index), &table))
        return false;
    lua_copy(L, -1, -3);
    lua_pop(L, 2);
    return true;
}

/* As push_view(), and with room to read. */
static bool find_place(lua_State *L, int index, struct place *place)
{
    uint32_t number;
    if (!push_view(L, index, &number))
        return false;
    luaL_checkstack(L, SLOTS_TO_READ, NULL);
    *place = place_in(L, lua_gettop(L), number);
    return true;
}

static inline uint32_t find_entry(lua_State *L, const struct place *place, int index)
{
    struct item key = {0};
    struct packed_pointer pointer;
    switch (lua_type(L, index)) {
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
    return snapshot_find(place->snapshot, place->table, &key);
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
        view_fetch_table(L, place->view_index, word & ~SNAPSHOT_TABLE_BIT);
    } else {
        struct item item = snapshot_scalar(place->snapshot, word);
        if (UNLIKELY(item.extension == EXTENSION_FUNCTION && place->snapshot->is_own))
            function_fetch(L, place->view_index, word);
        else
            codec_push_scalar(L, &item);
    }
}

int proxy_rawget(lua_State *L, int index)
{
    int key = lua_gettop(L);
    struct place place;
    if (!find_place(L, lua_absindex(L, index), &place))
        return lua_rawget(L, index);
    fetch_value(L, &place, find_entry(L, &place, key));
    lua_copy(L, -1, key);
    lua_settop(L, key);
    return lua_type(L, key);
}

int proxy_next(lua_State *L, int index)
{
    int key = lua_gettop(L);
    struct place place;
    if (!find_place(L, lua_absindex(L, index), &place))
        return lua_next(L, index);
    uint32_t entry = 0, end = snapshot_entries(place.table);
    if (!lua_isnil(L, key)) {
        entry = find_entry(L, &place, key);
        if (entry++ == SNAPSHOT_NONE)
            luaL_error(L, "invalid key to 'next': it is not in this version of the shared table");
    }
    while (entry < end &&
           snapshot_is_nil(place.snapshot, snapshot_value(place.snapshot, place.table, entry)))
        entry++;
    if (entry == end) {
        lua_settop(L, key - 1);
        return 0;
    }
    struct item item = snapshot_key(place.snapshot, place.table, entry);
    codec_push_scalar(L, &item);
    lua_copy(L, -1, key);
    fetch_value(L, &place, entry);
    lua_copy(L, -1, key + 1);
    lua_settop(L, key + 1);
    return 1;
}

lua_Unsigned proxy_rawlen(lua_State *L, int index)
{
    struct place place;
    if (!lua_istable(L, index) || !find_place(L, lua_absindex(L, index), &place))
        return lua_rawlen(L, index);
    lua_pop(L, 3);
    return place.table->length;
}

/* ---- Metamethods */

int proxy_lua_next(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 2);
    if (proxy_next(L, 1))
        return 2;
    lua_pushnil(L);
    return 1;
}

static int get_pairs(lua_State *L)
{
    lua_pushcfunction(L, proxy_lua_next);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

static int get_length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)proxy_rawlen(L, 1));
    return 1;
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

/* Replaces the value on top with a metatable that has it as `__index`. */
static void make_metatable(lua_State *L, int view_index, bool is_list)
{
    lua_createtable(L, 0, 4 + is_list);
    lua_insert(L, -2);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, refuse_write);
    lua_setfield(L, -2, "__newindex");
    lua_pushcfunction(L, get_pairs);
    lua_setfield(L, -2, "__pairs");
    lua_pushvalue(L, view_index);
    lua_setfield(L, -2, "__metatable");
    if (is_list) {
        lua_pushcfunction(L, get_length);
        lua_setfield(L, -2, "__len");
    }
}

/* For an `__index`, whose first argument is a proxy or a cache. */
static inline struct place place_of_self(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_rawgetp(L, 1, &proxy_table_key);
    return place_in(L, VIEW_UPVALUE, lua_tointeger(L, -1));
}

static int fill_cache(lua_State *L)
{
    struct place place = place_of_self(L);
    uint32_t entry = find_entry(L, &place, 2);
    fetch_value(L, &place, entry);
    if (entry != SNAPSHOT_NONE &&
        (lua_type(L, -1) != LUA_TSTRING || lua_rawlen(L, -1) <= LONGEST_CACHED_STRING)) {
        lua_pushvalue(L, 2);
        lua_pushvalue(L, -2);
        lua_rawset(L, 1);
    }
    return 1;
}

void proxy_turn_hot(lua_State *L, int view_index, uint32_t number)
{
    const struct snapshot_table table = *place_in(L, view_index, number).table;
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
    make_metatable(L, view_index, table.length > 0);
    lua_setmetatable(L, -2);
}

static int read_cold(lua_State *L)
{
    struct place place = place_of_self(L);
    struct view *view = lua_touserdata(L, VIEW_UPVALUE);
    uint64_t odds = HEAT_ODDS + (uint64_t)HEAT_ODDS_PER_ENTRY * snapshot_entries(place.table);
    view->dice = view->dice * 1664525 + 1013904223;
    if (UNLIKELY(view->dice * odds <= UINT32_MAX)) {
        lua_pushvalue(L, 1);
        proxy_turn_hot(L, VIEW_UPVALUE, place.number);
        if (snapshot_entries(place.table) > SMALL_TABLE)
            warmth_keep(L, VIEW_UPVALUE);
    }
    fetch_value(L, &place, find_entry(L, &place, 2));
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
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, view_index, (int)part);
}
