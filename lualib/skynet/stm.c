/* skynet.stm: bytes that one service replaces and others poll, with no messages. */
#include "node/base/map.h"

#include <lauxlib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define WRITER "skynet.stm.writer"
#define READER "skynet.stm.reader"

struct version {
    _Atomic size_t references;
    void *bytes;
    size_t size;
};

struct cell {
    uintptr_t id;
    size_t holders, tickets; /* under `cells_lock` */
    pthread_mutex_t lock;
    /* Written under `lock`. A reader compares it with the one that it holds without. */
    _Atomic(struct version *) version;
};

/* A writer, or a reader with the version that it last saw. */
struct holder {
    struct cell *cell;
    struct version *seen;
};

/* A ticket is an id and not a pointer, so a stale one is an error and no crash. */
static pthread_mutex_t cells_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map cells;
static uintptr_t last_id;

static void release(struct version *version)
{
    if (!version || --version->references > 0)
        return;
    free(version->bytes);
    free(version);
}

static void replace(struct cell *cell, struct version *version)
{
    pthread_mutex_lock(&cell->lock);
    struct version *old = RELAXED_LOAD(&cell->version);
    RELAXED_STORE(&cell->version, version);
    pthread_mutex_unlock(&cell->lock);
    release(old);
}

/* A string is copied. A pointer and a size, as from skynet.pack, are taken over. */
static struct version *check_version(lua_State *L, int index)
{
    size_t size;
    void *bytes;
    if (lua_islightuserdata(L, index)) {
        lua_Integer given = luaL_checkinteger(L, index + 1);
        luaL_argcheck(L, given >= 0, index + 1, "negative size");
        size = (size_t)given;
        bytes = lua_touserdata(L, index);
    } else {
        const char *text = luaL_checklstring(L, index, &size);
        bytes = must_copy(text, size);
    }
    struct version *version = must_alloc(sizeof *version);
    *version = (struct version){1, bytes, size};
    return version;
}

/* For `__call`, whose upvalue is its metatable. That is quicker to compare than a name. */
static struct holder *check_self(lua_State *L)
{
    struct holder *holder = lua_touserdata(L, 1);
    bool is_own = holder && lua_getmetatable(L, 1) && lua_rawequal(L, -1, lua_upvalueindex(1));
    luaL_argcheck(L, is_own && holder->cell, 1, "not a live stm object");
    lua_pop(L, 1);
    return holder;
}

static struct holder *push_holder(lua_State *L, const char *kind)
{
    struct holder *holder = lua_newuserdatauv(L, sizeof *holder, 0);
    *holder = (struct holder){0};
    luaL_setmetatable(L, kind);
    return holder;
}

static int collect(lua_State *L)
{
    bool is_writer = luaL_testudata(L, 1, WRITER);
    struct holder *holder = luaL_checkudata(L, 1, is_writer ? WRITER : READER);
    struct cell *cell = holder->cell;
    release(holder->seen);
    *holder = (struct holder){0};
    if (!cell)
        return 0;
    if (is_writer)
        replace(cell, NULL);
    pthread_mutex_lock(&cells_lock);
    if (--cell->holders == 0 && cell->tickets == 0) {
        map_remove(&cells, cell->id);
        pthread_mutex_destroy(&cell->lock);
        free(cell);
    }
    pthread_mutex_unlock(&cells_lock);
    return 0;
}

static int new_writer(lua_State *L)
{
    lua_settop(L, 2);
    struct holder *writer = push_holder(L, WRITER);
    struct version *version = check_version(L, 1);
    struct cell *cell = writer->cell = must_alloc(sizeof *cell);
    *cell = (struct cell){.holders = 1, .version = version};
    pthread_mutex_init(&cell->lock, NULL);
    pthread_mutex_lock(&cells_lock);
    cell->id = ++last_id;
    map_put(&cells, cell->id, cell);
    pthread_mutex_unlock(&cells_lock);
    return 1;
}

static int write_version(lua_State *L)
{
    struct cell *cell = check_self(L)->cell;
    replace(cell, check_version(L, 2));
    return 0;
}

static int make_ticket(lua_State *L)
{
    struct holder *holder = luaL_checkudata(L, 1, luaL_testudata(L, 1, READER) ? READER : WRITER);
    struct cell *cell = holder->cell;
    luaL_argcheck(L, cell, 1, "it has been collected");
    pthread_mutex_lock(&cells_lock);
    cell->tickets++;
    pthread_mutex_unlock(&cells_lock);
    lua_pushlightuserdata(L, (void *)cell->id); // NOLINT(performance-no-int-to-ptr)
    return 1;
}

static int new_reader(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
    struct holder *reader = push_holder(L, READER);
    pthread_mutex_lock(&cells_lock);
    reader->cell = map_get(&cells, (uintptr_t)lua_touserdata(L, 1));
    if (reader->cell) {
        reader->cell->holders++;
        reader->cell->tickets -= reader->cell->tickets > 0;
    }
    pthread_mutex_unlock(&cells_lock);
    luaL_argcheck(L, reader->cell, 1, "not from stm.copy, or its writer and readers are gone");
    return 1;
}

static int read_version(lua_State *L)
{
    struct holder *reader = check_self(L);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    struct cell *cell = reader->cell;
    if (cell->version == reader->seen) {
        lua_pushboolean(L, false);
        return 1;
    }
    pthread_mutex_lock(&cell->lock);
    struct version *version = cell->version;
    if (version)
        version->references++;
    pthread_mutex_unlock(&cell->lock);
    release(reader->seen);
    reader->seen = version;
    lua_settop(L, 3);
    lua_pushboolean(L, version != NULL);
    if (!version)
        return 1;
    lua_pushvalue(L, 2);
    lua_pushlightuserdata(L, version->bytes);
    lua_pushinteger(L, (lua_Integer)version->size);
    lua_pushvalue(L, 3);
    lua_call(L, 3, LUA_MULTRET);
    return lua_gettop(L) - 3;
}

static void register_kind(lua_State *L, const char *kind, lua_CFunction call)
{
    const luaL_Reg metamethods[] = {{"__call", call}, {"__gc", collect}, {NULL, NULL}};
    if (!luaL_newmetatable(L, kind))
        return;
    lua_pushvalue(L, -1);
    luaL_setfuncs(L, metamethods, 1);
}

int luaopen_skynet_stm(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"new", new_writer}, {"copy", make_ticket}, {"newcopy", new_reader}, {NULL, NULL}};
    register_kind(L, WRITER, write_version);
    register_kind(L, READER, read_version);
    luaL_newlib(L, functions);
    return 1;
}
