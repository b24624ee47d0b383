/* Proxies are weak, so a reader that keeps going over more of them than fit between two collections
 * would make each anew every time. A view that is caught doing so keeps its new proxies, hot, for a
 * while. One walk, however long, makes none twice and so keeps nothing.
 *
 * A large table's cache does not shrink when its values go, so it is given up in the same way. */
#include "node/base/clock.h"
#include "node/shared/proxy.h"

enum {
    REPEATS_TO_KEEP = 12, /* fewer than there are samples, so that a second walk is caught */
    FEWEST_MADE_TO_KEEP = 4096,
    KEEP_SECONDS = 10,
};

/* The registry has a weak table here: for each view that keeps something, until when. */
static const char warm_views_key;

static void cool_view(lua_State *L, int index)
{
    struct view *view = lua_touserdata(L, index);
    view->warmth = (struct warmth){0};
    lua_getiuservalue(L, index, VIEW_KEPT);
    lua_pushnil(L);
    lua_setiuservalue(L, index, VIEW_KEPT);
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, -1); i > 0; i--, lua_pop(L, 1)) {
        uint32_t table;
        lua_rawgeti(L, -1, i);
        if (view->snapshot && proxy_view(L, -1, &table) == view) {
            proxy_push_metatable(L, index, view->snapshot->tables[table].length > 0);
            lua_setmetatable(L, -2);
        }
    }
    lua_pop(L, 1);
}

/* Returns whether any view is still warm. */
static bool cool_views(lua_State *L, lua_Integer now_ns)
{
    int views = lua_gettop(L) + 1;
    bool is_any_left = false;
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &warm_views_key) != LUA_TNIL) {
        for (lua_pushnil(L); lua_next(L, views); lua_pop(L, 1)) {
            if (lua_tointeger(L, -1) > now_ns) {
                is_any_left = true;
                continue;
            }
            lua_pushvalue(L, -2);
            lua_pushnil(L);
            lua_rawset(L, views);
            cool_view(L, views + 1);
        }
    }
    lua_pop(L, 1);
    return is_any_left;
}

void shared_cool(lua_State *L)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    cool_views(L, LUA_MAXINTEGER);
}

static void await_collection(lua_State *L);

static int collected(lua_State *L)
{
    if (cool_views(L, (lua_Integer)clock_now_ns())) {
        await_collection(L);
    } else {
        lua_pushnil(L);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &warm_views_key);
    }
    return 0;
}

/* Leaves one piece of garbage with a finalizer. There is one while the registry has the table. */
static void await_collection(lua_State *L)
{
    lua_newuserdatauv(L, 0, 0);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, collected);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_pop(L, 1);
}

/* Pushes the list of what the view keeps. */
static void push_kept(lua_State *L, int index)
{
    if (lua_getiuservalue(L, index, VIEW_KEPT) != LUA_TNIL)
        return;
    lua_newtable(L);
    lua_replace(L, -2);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &warm_views_key) == LUA_TNIL) {
        view_push_weak_table(L);
        lua_copy(L, -1, -2);
        await_collection(L);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &warm_views_key);
    }
    lua_pushvalue(L, index);
    lua_pushinteger(L, (lua_Integer)clock_now_ns() + KEEP_SECONDS * (lua_Integer)NS_PER_S);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, index, VIEW_KEPT);
}

void warmth_keep(lua_State *L, int index)
{
    push_kept(L, index);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

void warmth_count(lua_State *L, struct view *view, int index, uint32_t table)
{
    struct warmth *warmth = &view->warmth;
    if (warmth->repeats >= REPEATS_TO_KEEP && warmth->made >= FEWEST_MADE_TO_KEEP) {
        /* At once, so that a proxy and its cache lie together in memory. */
        proxy_turn_hot(L, view, index, table);
        warmth_keep(L, index);
        return;
    }
    /* Samples thin out as the count grows, so some outlast a round of any length. */
    uint32_t *sample = &warmth->samples[(table * 0x9e3779b1U >> 16) % COUNT_OF(warmth->samples)];
    warmth->repeats += *sample == table + 1;
    warmth->made++;
    if (*sample == 0 || (warmth->made & (warmth->made - 1)) == 0)
        *sample = table + 1;
}
