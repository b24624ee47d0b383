/* sharedata.query, and the errand that keeps what it has returned up to date. */
#include "node/lua/host.h"
#include "node/shared/catalog.h"
#include "node/shared/view.h"

struct reader_state {
    struct follower follower;
    int roots; /* a reference to the service's root proxies, by name */
};

static void close_reader(lua_State *L, void *state)
{
    struct reader_state *reader = state;
    if (!reader->roots)
        return;
    follower_close(&reader->follower);
    luaL_unref(L, LUA_REGISTRYINDEX, reader->roots);
}

static const struct host_part reader_part = {.size = sizeof(struct reader_state),
                                             .close = close_reader};

struct change {
    struct reader_state *reader;
    struct catalog_item item;
};

static int apply_change(lua_State *L)
{
    enum {
        ROOTS = 2,
        NAME,
        ROOT,
        OLD,
        NEW
    };
    struct change *change = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, change->reader->roots);
    lua_pushlstring(L, change->item.name, change->item.name_size);
    if (!change->item.snapshot) {
        lua_pushnil(L);
        lua_rawset(L, ROOTS);
        return 0;
    }
    lua_pushvalue(L, NAME);
    if (lua_rawget(L, ROOTS) == LUA_TNIL || !proxy_push_view(L, ROOT))
        return 0;
    view_new(L)->snapshot = snapshot_retain(change->item.snapshot);
    view_move(L, OLD, NEW);
    view_close(view_at(L, OLD));
    return 0;
}

/* Takes all changes before any of the program's code runs. One can fail only for lack of memory,
 * and the last such error is raised for the log. */
static int apply_changes(lua_State *L)
{
    struct change change = {lua_touserdata(L, 1)};
    while (follower_take_change(&change.reader->follower, &change.item)) {
        lua_pushcfunction(L, apply_change);
        lua_pushlightuserdata(L, &change);
        if (lua_pcall(L, 1, 0, 0) != LUA_OK)
            lua_replace(L, 1);
        snapshot_release(change.item.snapshot);
        free((char *)change.item.name);
    }
    return lua_islightuserdata(L, 1) ? 0 : lua_error(L);
}

static void catch_up(struct errand *errand, struct service *service)
{
    free(errand);
    struct host *host = service ? host_of_service(service) : NULL;
    struct reader_state *reader = host ? host_part(host, &reader_part) : NULL;
    if (reader && reader->roots)
        host_run(host, apply_changes, reader);
}

/* The upvalue of these is the table of roots. */

/* NULL once the service has ended: its last finalizers run after close_reader(). */
static struct reader_state *reader_of_service(lua_State *L)
{
    struct host *host = host_of(L);
    if (!handle_pin(service_handle(host_service(host))))
        return NULL;
    handle_unpin();
    struct reader_state *reader = host_part(host, &reader_part);
    if (!reader->roots) {
        lua_pushvalue(L, lua_upvalueindex(1));
        reader->roots = luaL_ref(L, LUA_REGISTRYINDEX);
        follower_init(&reader->follower, service_handle(host_service(host)), catch_up);
    }
    return reader;
}

static int query(lua_State *L)
{
    struct catalog_item item;
    item.name = luaL_checklstring(L, 1, &item.name_size);
    lua_pushvalue(L, 1);
    if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL)
        return 1;
    struct reader_state *reader = reader_of_service(L);
    struct view *view = view_new(L);
    if (reader)
        follower_add(&reader->follower, &item);
    else
        catalog_fetch(CATALOG_SHAREDATA, &item, 1);
    view->snapshot = item.snapshot;
    if (!view->snapshot)
        return luaL_error(L, "there is no sharedata named '%s'", item.name);
    view_push_table(L, -1, 0);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, -2);
    lua_rawset(L, lua_upvalueindex(1));
    return 1;
}

static int is_behind(lua_State *L)
{
    struct reader_state *reader = reader_of_service(L);
    lua_pushboolean(L, reader && follower_is_behind(&reader->follower));
    return 1;
}

int luaopen_skynet_sharedata_follow(lua_State *L)
{
    static const luaL_Reg functions[] = {{"query", query}, {"is_behind", is_behind}, {NULL, NULL}};
    luaL_newlibtable(L, functions);
    lua_newtable(L);
    luaL_setfuncs(L, functions, 1);
    return 1;
}
