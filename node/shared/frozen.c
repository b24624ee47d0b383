#include "node/shared/frozen.h"

#include "node/codec/format.h"
#include "node/shared/proxy.h"

/* ---- Frozen strings. Lua 5.4 has no string that it does not own, so one is the view itself. */

static struct item check_text(lua_State *L, int index)
{
    const struct view *view = view_at(L, index);
    luaL_argexpected(L, view && view->snapshot && !view->snapshot->table_count, index,
                     "frozen string");
    return snapshot_scalar(view->snapshot, 0);
}

static int text_length(lua_State *L)
{
    lua_pushinteger(L, check_text(L, 1).size);
    return 1;
}

static void thaw_in_place(lua_State *L, int index)
{
    struct item text = check_text(L, index);
    lua_pushlstring(L, text.bytes, text.size);
    lua_replace(L, index);
}

static int text_tostring(lua_State *L)
{
    lua_settop(L, 1);
    thaw_in_place(L, 1);
    return 1;
}

static int text_concat(lua_State *L)
{
    for (int index = 1; index <= 2; index++) {
        if (view_at(L, index))
            thaw_in_place(L, index);
    }
    lua_concat(L, 2);
    return 1;
}

/* Copies only the part that is asked for. */
static int text_sub(lua_State *L)
{
    struct item text = check_text(L, 1);
    lua_Integer size = text.size, first = luaL_checkinteger(L, 2), last = luaL_optinteger(L, 3, -1);
    first = MAX_OF(first < 0 ? size + first + 1 : first, 1);
    last = MIN_OF(last < 0 ? size + last + 1 : last, size);
    if (first > last)
        lua_pushliteral(L, "");
    else
        lua_pushlstring(L, text.bytes + first - 1, (size_t)(last - first + 1));
    return 1;
}

static int call_on_copy(lua_State *L)
{
    thaw_in_place(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

static int text_method(lua_State *L)
{
    const char *name = luaL_checkstring(L, 2);
    if (strcmp(name, "sub") == 0 || strcmp(name, "len") == 0) {
        lua_pushcfunction(L, name[0] == 's' ? text_sub : text_length);
        return 1;
    }
    /* The key is a string, so it has the methods of one. */
    if (lua_getfield(L, 2, name) == LUA_TFUNCTION)
        lua_pushcclosure(L, call_on_copy, 1);
    return 1;
}

static void make_text(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__len", text_length},    {"__tostring", text_tostring},
                                           {"__concat", text_concat}, {"__index", text_method},
                                           {"__gc", view_collect},    {NULL, NULL}};
    if (luaL_newmetatable(L, "frozen string"))
        luaL_setfuncs(L, metamethods, 0);
    lua_setmetatable(L, -2);
}

/* A state has one view of a snapshot, so a value that arrives again is the same value. */
void frozen_push(lua_State *L, struct snapshot *snapshot, uint32_t table)
{
    static const char views_key;
    int result = lua_gettop(L) + 1;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &views_key) == LUA_TNIL) {
        view_push_weak_table(L);
        lua_copy(L, -1, result);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &views_key);
    }
    if (lua_rawgeti(L, result, (lua_Integer)snapshot->serial) == LUA_TNIL) {
        struct view *view = view_new(L);
        view->snapshot = snapshot_retain(snapshot);
        view->is_frozen = true;
        if (snapshot->table_count == 0)
            make_text(L);
        lua_pushvalue(L, -1);
        lua_rawseti(L, result, (lua_Integer)snapshot->serial);
        view_weigh(L, view);
    }
    if (snapshot->table_count > 0)
        view_fetch_table(L, lua_touserdata(L, -1), lua_gettop(L), table);
    lua_copy(L, -1, result);
    lua_settop(L, result);
}

/* ---- Messages */

struct frozen_owner {
    struct message_owner base;
    size_t count;
    struct snapshot *snapshots[];
};

static void release_snapshots(struct message_owner *base)
{
    struct frozen_owner *owner = CONTAINER_OF(base, struct frozen_owner, base);
    for (size_t i = 0; i < owner->count; i++)
        snapshot_release(owner->snapshots[i]);
    free(owner);
}

struct snapshot *frozen_resolve(const struct message_owner *base, const struct item *item,
                                uint32_t *table)
{
    struct packed_frozen packed;
    if (!base || base->release != release_snapshots || item->kind != ITEM_EXTENSION ||
        item->extension != EXTENSION_FROZEN || item->size != sizeof packed)
        return NULL;
    memcpy(&packed, item->bytes, sizeof packed);
    const struct frozen_owner *owner = CONTAINER_OF(base, const struct frozen_owner, base);
    assert(packed.snapshot < owner->count);
    *table = packed.table;
    return owner->snapshots[packed.snapshot];
}

/* Returns the size of the payload with the frozen values in it, and writes that unless `to` is
 * NULL. Headers count values and not bytes, so they stay as they are. */
static size_t splice(const struct message *message, char *to)
{
    struct reader reader = reader_of(message->data, message->size);
    struct item item;
    size_t size = 0;
    for (const char *start = reader.at; reader_next(&reader, &item); start = reader.at) {
        uint32_t table;
        const struct snapshot *snapshot = frozen_resolve(message->owner, &item, &table);
        struct reader piece =
            snapshot ? snapshot_bytes(snapshot, table) : (struct reader){start, reader.at};
        if (to)
            memcpy(to + size, piece.at, reader_left(&piece));
        size += reader_left(&piece);
    }
    return size;
}

static void *expand(const struct message *message, size_t *size)
{
    *size = splice(message, NULL);
    char *block = must_alloc(*size + 1);
    splice(message, block);
    block[*size] = '\0';
    return block;
}

struct message_owner *frozen_owner_new(struct snapshot *const *snapshots, size_t count)
{
    struct frozen_owner *owner = must_alloc(sizeof *owner + count * sizeof(struct snapshot *));
    owner->base = (struct message_owner){release_snapshots, expand};
    owner->count = count;
    memcpy(owner->snapshots, snapshots, count * sizeof(struct snapshot *));
    return &owner->base;
}
