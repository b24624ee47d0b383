/* Snapshots and the catalog, for skynet.sharedata, skynet.sharetable and the sharedatad service.
 * types/skynet/sharedata/core.lua describes each function. */
#include "node/codec/codec.h"
#include "node/codec/format.h"
#include "node/shared/catalog.h"
#include "node/shared/frozen.h"

static const char *const space_names[] = {"sharedata", "sharetable", "transit", NULL};
static const char *const action_names[] = {"create", "replace", "publish", "delete", NULL};

static struct view *check_view(lua_State *L, int index)
{
    struct view *view = view_at(L, index);
    luaL_argexpected(L, view && view->snapshot, index, "open view");
    return view;
}

/* Takes over the bytes. */
static void open_view(lua_State *L, struct view *view, char *bytes, size_t size)
{
    struct error err;
    view->snapshot = snapshot_new(bytes, size, &err);
    if (!view->snapshot)
        luaL_error(L, "cannot share this value: %s", err.text);
}

/* Leaves a view of the first argument, and then that argument. */
static struct view *pack_into_view(lua_State *L, bool takes_functions)
{
    lua_settop(L, 1);
    struct view *view = view_new(L);
    lua_insert(L, 1);
    size_t size;
    char *bytes =
        takes_functions ? codec_pack_with_functions(L, 2, &size) : codec_pack_block(L, 2, &size);
    open_view(L, view, bytes, size);
    view->snapshot->is_own = true;
    return view;
}

static int prepare(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    bool leaves_node = lua_toboolean(L, 2);
    struct view *view = pack_into_view(L, lua_toboolean(L, 3));
    if (leaves_node && view->snapshot->has_pointer) {
        view_close(view);
        return luaL_error(L, "cannot publish a light userdata: a pointer cannot leave its node");
    }
    lua_settop(L, 1);
    return 1;
}

/* The view behind a shared table or a frozen string. */
static struct view *view_behind(lua_State *L, int index, uint32_t *table)
{
    *table = 0;
    return lua_istable(L, index) ? proxy_view(L, index, table) : view_at(L, index);
}

static int freeze(lua_State *L)
{
    uint32_t table;
    lua_settop(L, 1);
    struct view *view = view_behind(L, 1, &table);
    if (view && view->is_frozen)
        return 1;
    luaL_argexpected(L, lua_istable(L, 1) || lua_type(L, 1) == LUA_TSTRING, 1, "table or string");
    view = pack_into_view(L, false);
    frozen_push(L, view->snapshot, 0);
    view_close(view);
    return 1;
}

static int copy(lua_State *L)
{
    for (int key = 2; key <= lua_gettop(L) && !lua_isnil(L, key) && lua_istable(L, 1); key++) {
        lua_pushvalue(L, key);
        lua_gettable(L, 1);
        lua_replace(L, 1);
    }
    uint32_t table;
    lua_settop(L, 1);
    const struct view *view = view_behind(L, 1, &table);
    if (view && view->snapshot && !view->snapshot->has_function) {
        struct reader bytes = snapshot_bytes(view->snapshot, table);
        return codec_unpack(L, bytes.at, reader_left(&bytes));
    }
    if (!lua_istable(L, 1))
        return 1;
    codec_pack_string(L, 1);
    return codec_unpack(L, lua_tostring(L, 2), lua_rawlen(L, 2));
}

static int assemble(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct view *view = view_new(L);
    size_t size = 0;
    lua_Integer count = (lua_Integer)lua_rawlen(L, 1);
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        luaL_argexpected(L, lua_rawgeti(L, 1, i) == LUA_TSTRING, 1, "list of strings");
        size += lua_rawlen(L, -1);
    }
    if (size > SNAPSHOT_MAX_BYTES)
        return luaL_argerror(L, 1, "over 1 GiB");
    char *bytes = must_alloc(size + 1), *end = bytes;
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, i);
        end = mempcpy(end, lua_tostring(L, -1), lua_rawlen(L, -1));
    }
    open_view(L, view, bytes, size);
    return 1;
}

static size_t own_piece_limit(void)
{
    return MIN_OF(route_max_message() / 2, (size_t)1 << 20);
}

static int piece_limit(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)own_piece_limit());
    return 1;
}

static int piece(lua_State *L)
{
    const struct snapshot *snapshot = check_view(L, 1)->snapshot;
    size_t offset = MIN_OF((lua_Unsigned)luaL_checkinteger(L, 2), snapshot->size);
    size_t most = MIN_OF(own_piece_limit(), (lua_Unsigned)luaL_checkinteger(L, 3));
    size_t size = MIN_OF(snapshot->size - offset, most);
    bool is_last = offset + size == snapshot->size;
    lua_pushlstring(L, snapshot->bytes + offset, size);
    lua_pushboolean(L, is_last);
    return 2;
}

static int hash(lua_State *L)
{
    const struct snapshot *snapshot = check_view(L, 1)->snapshot;
    unsigned char digest[crypto_generichash_BYTES];
    char text[2 * sizeof digest + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)snapshot->bytes,
                       snapshot->size, NULL, 0);
    lua_pushstring(L, sodium_bin2hex(text, sizeof text, digest, sizeof digest));
    return 1;
}

static int serial(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)check_view(L, 1)->snapshot->serial);
    return 1;
}

static int root(lua_State *L)
{
    const struct view *view = check_view(L, 1);
    luaL_argcheck(L, view->snapshot->table_count > 0, 1, "not a table");
    view_weigh(L, view);
    view_push_table(L, 1, 0);
    return 1;
}

static int move(lua_State *L)
{
    struct view *from = check_view(L, 1);
    check_view(L, 2);
    /* A finalizer may have interrupted a read of the very snapshot that this frees. */
    if (lua_gc(L, LUA_GCISRUNNING) < 0)
        return luaL_error(L, "shared tables cannot be updated from a finalizer");
    bool is_empty = view_move(L, 1, 2) == 0;
    if (is_empty)
        view_close(from);
    lua_pushboolean(L, is_empty);
    return 1;
}

/* Pushes items for a list of names, which must outlast them. */
static struct catalog_item *check_names(lua_State *L, int index, size_t *count)
{
    luaL_checktype(L, index, LUA_TTABLE);
    *count = lua_rawlen(L, index);
    struct catalog_item *items = lua_newuserdatauv(L, *count * sizeof *items, 0);
    for (size_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        if (lua_rawgeti(L, index, (lua_Integer)i + 1) != LUA_TSTRING)
            luaL_error(L, "the name of shared data must be a string, not %s", luaL_typename(L, -1));
        items[i] = (struct catalog_item){lua_tostring(L, -1), lua_rawlen(L, -1)};
    }
    return items;
}

static int change(lua_State *L)
{
    enum catalog_space space = (enum catalog_space)luaL_checkoption(L, 1, NULL, space_names);
    enum catalog_action action = (enum catalog_action)luaL_checkoption(L, 2, NULL, action_names);
    size_t count;
    lua_settop(L, 4);
    struct catalog_item *items = check_names(L, 3, &count);
    for (size_t i = 0; i < count && action != CATALOG_DELETE; i++, lua_pop(L, 1)) {
        lua_geti(L, 4, (lua_Integer)i + 1);
        items[i].snapshot = check_view(L, -1)->snapshot;
        luaL_argcheck(L, items[i].snapshot->table_count > 0, 4, "not a table");
    }
    struct error err;
    luaL_argcheck(L, action != CATALOG_DELETE || count == 1, 3, "one name at a time");
    if (catalog_change(space, action, items, count, &err) != 0)
        return luaL_error(L, "%s", err.text);
    return 0;
}

static int fetch(lua_State *L)
{
    enum catalog_space space = (enum catalog_space)luaL_checkoption(L, 1, NULL, space_names);
    size_t count;
    struct catalog_item *items = check_names(L, 2, &count);
    /* The views come first, so that nothing can raise while a reference has no holder. */
    lua_createtable(L, (int)count, 0);
    for (size_t i = 1; i <= count; i++) {
        view_new(L);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    catalog_fetch(space, items, count);
    for (size_t i = 1; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, (lua_Integer)i);
        view_at(L, -1)->snapshot = items[i - 1].snapshot;
        if (!items[i - 1].snapshot) {
            lua_pushboolean(L, false);
            lua_rawseti(L, -3, (lua_Integer)i);
        }
    }
    return 1;
}

static int unpack_names(lua_State *L)
{
    const struct reader *names = lua_touserdata(L, 1);
    return codec_unpack(L, names->at, reader_left(names));
}

static int names(lua_State *L)
{
    size_t size;
    char *block =
        catalog_names((enum catalog_space)luaL_checkoption(L, 1, NULL, space_names), &size);
    struct reader packed = reader_of(block, size);
    lua_settop(L, 0);
    lua_pushcfunction(L, unpack_names);
    lua_pushlightuserdata(L, &packed);
    int status = lua_pcall(L, 1, LUA_MULTRET, 0);
    free(block);
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int memory(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)snapshot_total_bytes());
    return 1;
}

int luaopen_skynet_sharedata_core(lua_State *L)
{
    static const luaL_Reg functions[] = {{"prepare", prepare},    {"freeze", freeze},
                                         {"copy", copy},          {"assemble", assemble},
                                         {"piece", piece},        {"piece_limit", piece_limit},
                                         {"hash", hash},          {"serial", serial},
                                         {"root", root},          {"move", move},
                                         {"close", view_collect}, {"change", change},
                                         {"fetch", fetch},        {"names", names},
                                         {"memory", memory},      {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
