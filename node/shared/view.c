#include "node/shared/proxy.h"

enum {
    PAGE_SHIFT = 10,
    PAGE_MASK = (1 << PAGE_SHIFT) - 1,
    /* Less than this is not worth a collection. */
    LIGHTEST_BURDEN = 4 << 20,
};

/* Only their addresses matter. */
const char proxy_table_key;
static const char page_key, view_key, weak_key, burden_key;

/* Pushes the state's one table with this key, and is true when that is new. */
static bool push_registered(lua_State *L, const void *key)
{
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, key) != LUA_TNIL)
        return false;
    lua_pop(L, 1);
    lua_createtable(L, 0, 1);
    return true;
}

static void register_with_field(lua_State *L, const void *key, const char *field)
{
    lua_setfield(L, -2, field);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

void view_push_weak_table(lua_State *L)
{
    lua_newtable(L);
    if (push_registered(L, &weak_key)) {
        lua_pushliteral(L, "kv");
        register_with_field(L, &weak_key, "__mode");
    }
    lua_setmetatable(L, -2);
}

struct view *view_at(lua_State *L, int index)
{
    if (lua_type(L, index) != LUA_TUSERDATA || lua_rawlen(L, index) != sizeof(struct view))
        return NULL;
    struct view *view = lua_touserdata(L, index);
    return view->magic == &view_key ? view : NULL;
}

void view_close(struct view *view)
{
    snapshot_release(view->snapshot);
    view->snapshot = NULL;
}

int view_collect(lua_State *L)
{
    struct view *view = view_at(L, 1);
    if (view)
        view_close(view);
    return 0;
}

struct view *view_new(lua_State *L)
{
    struct view *view = lua_newuserdatauv(L, sizeof *view, VIEW_PARTS);
    *view = (struct view){.magic = &view_key, .dice = 1};
    if (push_registered(L, &view_key)) {
        lua_pushcfunction(L, view_collect);
        lua_setfield(L, -2, "__close");
        lua_pushcfunction(L, view_collect);
        register_with_field(L, &view_key, "__gc");
    }
    lua_setmetatable(L, -2);
    return view;
}

/* Pushes the view's pages, and then the one for `table`. */
static void push_page(lua_State *L, int index, uint32_t table)
{
    if (UNLIKELY(lua_getiuservalue(L, index, VIEW_PAGES) == LUA_TNIL)) {
        lua_pop(L, 1);
        view_push_weak_table(L);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, index, VIEW_PAGES);
    }
    lua_Integer number = (table >> PAGE_SHIFT) + 1;
    if (UNLIKELY(lua_rawgeti(L, -1, number) == LUA_TNIL)) {
        lua_pop(L, 1);
        view_push_weak_table(L);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, number);
    }
}

static lua_Integer slot_in_page(uint32_t table)
{
    return (table & PAGE_MASK) + 1;
}

/* Makes the Lua table on top stand for `table`, whose page is at `page`. */
static void attach(lua_State *L, const struct view *view, int index, uint32_t table, int page)
{
    const struct snapshot *snapshot = view->snapshot;
    /* A read is about to follow, and in a large snapshot would wait for these. */
    __builtin_prefetch(&snapshot->words[snapshot->tables[table].words]);
    __builtin_prefetch(&snapshot->bytes[snapshot->tables[table].start]);
    proxy_push_metatable(L, index, snapshot->tables[table].length > 0);
    lua_setmetatable(L, -2);
    lua_pushinteger(L, proxy_mark(snapshot, table));
    lua_rawsetp(L, -2, &proxy_table_key);
    lua_pushvalue(L, page);
    lua_rawsetp(L, -2, &page_key);
}

void view_fetch_table(lua_State *L, struct view *view, int index, uint32_t table)
{
    __builtin_prefetch(&view->snapshot->tables[table]);
    push_page(L, index, table);
    if (lua_rawgeti(L, -1, slot_in_page(table)) != LUA_TNIL)
        return;
    int page = lua_gettop(L) - 1;
    lua_createtable(L, 0, 2);
    attach(L, view, index, table, page);
    lua_pushvalue(L, -1);
    lua_rawseti(L, page, slot_in_page(table));
    warmth_count(L, view, index, table);
}

void view_push_table(lua_State *L, int index, uint32_t table)
{
    int result = lua_gettop(L) + 1;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    view_fetch_table(L, lua_touserdata(L, index), lua_absindex(L, index), table);
    lua_copy(L, -1, result);
    lua_settop(L, result);
}

/* Pushes a list of the view's proxies, and takes them off their pages. A finalizer could add to a
 * page, so nothing here gives the collector a step. */
static lua_Integer take_proxies(lua_State *L, int index)
{
    lua_newtable(L);
    int list = lua_gettop(L), pages = list + 1, page = list + 3;
    lua_Integer count = 0;
    if (lua_getiuservalue(L, index, VIEW_PAGES) != LUA_TNIL) {
        for (lua_pushnil(L); lua_next(L, pages); lua_pop(L, 1)) {
            for (lua_pushnil(L); lua_next(L, page);)
                lua_rawseti(L, list, ++count);
        }
    }
    lua_pushnil(L);
    lua_setiuservalue(L, index, VIEW_PAGES);
    lua_settop(L, list);
    return count;
}

/* Makes the proxy on top stand for a table of the view at `index`. */
static void place_proxy(lua_State *L, int index, uint32_t table)
{
    int proxy = lua_gettop(L), page = proxy + 2;
    push_page(L, index, table);
    /* Moves can bring two proxies to one table. The later is listed as a key, to move again. */
    if (lua_rawgeti(L, page, slot_in_page(table)) == LUA_TNIL)
        lua_pushinteger(L, slot_in_page(table));
    else
        lua_pushvalue(L, proxy);
    lua_pushvalue(L, proxy);
    attach(L, lua_touserdata(L, index), index, table, page);
    lua_rawset(L, page);
}

size_t view_move(lua_State *L, int from, int to)
{
    from = lua_absindex(L, from);
    to = lua_absindex(L, to);
    const struct view *source = lua_touserdata(L, from), *target = lua_touserdata(L, to);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_Integer count = take_proxies(L, from);
    int list = lua_gettop(L);
    size_t left = 0;
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, list)) {
        uint32_t table;
        lua_rawgeti(L, list, i);
        if (proxy_view(L, -1, &table) != source)
            continue;
        uint32_t moved = snapshot_counterpart(source->snapshot, table, target->snapshot);
        bool stays = moved == SNAPSHOT_NONE;
        left += stays;
        place_proxy(L, stays ? from : to, stays ? table : moved);
    }
    lua_pop(L, 1);
    return left;
}

/* What a state's views have come to keep since it was last collected on their account. */
struct burden {
    size_t bytes;
    uint64_t newest_serial;
};

/* Collects when the burden passes the state's own size, so the work is in proportion to that of
 * making the snapshots. Each counts once: passing one to and fro must stay cheap. */
void view_weigh(lua_State *L, const struct view *view)
{
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &burden_key) == LUA_TNIL) {
        *(struct burden *)lua_newuserdatauv(L, sizeof(struct burden), 0) = (struct burden){0};
        lua_copy(L, -1, -2);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &burden_key);
    }
    struct burden *burden = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (view->snapshot->serial <= burden->newest_serial)
        return;
    burden->newest_serial = view->snapshot->serial;
    if (burden->bytes >= LIGHTEST_BURDEN && lua_gc(L, LUA_GCISRUNNING) == 1 &&
        burden->bytes / 1024 >= (size_t)lua_gc(L, LUA_GCCOUNT)) {
        burden->bytes = 0;
        shared_collect(L);
    }
    burden->bytes += view->snapshot->memory;
}
