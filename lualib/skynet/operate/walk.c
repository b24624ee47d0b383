#include "lualib/skynet/operate/walk.h"

#include "node/shared/view.h"

enum {
    GLOBALS_AT = 1,
    LOADED_AT,
    PASSED_OVER_AT
};

/* Lua finds each frame by counting from the innermost, so a runaway recursion would take minutes.
 */
#define DEEPEST_LEVEL 2000

struct walk {
    lua_State *L;
    walk_visitor *visit;
    void *context;
    struct map seen; /* by address */
    int queue_at;    /* the objects, by their numbers */
    uint32_t found, opened;
};

static bool is_object(lua_State *L)
{
    int type = lua_type(L, -1);
    if (type == LUA_TFUNCTION && lua_iscfunction(L, -1)) {
        bool is_closure = lua_getupvalue(L, -1, 1) != NULL;
        lua_pop(L, is_closure);
        return is_closure;
    }
    return type == LUA_TTABLE || type == LUA_TFUNCTION || type == LUA_TTHREAD ||
           type == LUA_TUSERDATA;
}

/* Returns whether this is the first sight of it. */
static bool mark_seen(struct walk *walk, int index)
{
    return !map_put(&walk->seen, (uintptr_t)lua_topointer(walk->L, index), walk);
}

/* Pops the value. */
static void reach(struct walk *walk, struct reference reference)
{
    lua_State *L = walk->L;
    bool is_new = is_object(L) && mark_seen(walk, -1);
    reference.found = is_new ? ++walk->found : 0;
    reference.holder_at = walk->queue_at + 1;
    if (!lua_isnil(L, -1))
        walk->visit(L, &reference, walk->context);
    if (is_new)
        lua_rawseti(L, walk->queue_at, reference.found);
    else
        lua_pop(L, 1);
}

/* These have the holder on top of the stack. */

static void open_table(struct walk *walk, uint32_t holder)
{
    lua_State *L = walk->L;
    uint32_t shared_table;
    if (proxy_view(L, lua_gettop(L), &shared_table))
        return;
    for (lua_pushnil(L); lua_next(L, -2);) {
        reach(walk, (struct reference){REFERENCE_FIELD, holder});
        if (is_object(L)) {
            lua_pushvalue(L, -1);
            reach(walk, (struct reference){REFERENCE_KEY, holder});
        }
    }
    if (lua_getmetatable(L, -1))
        reach(walk, (struct reference){REFERENCE_METATABLE, holder});
}

static void open_function(struct walk *walk, uint32_t holder)
{
    struct reference upvalue = {REFERENCE_UPVALUE, holder};
    while ((upvalue.name = lua_getupvalue(walk->L, -1, ++upvalue.index)))
        reach(walk, upvalue);
}

static void open_userdata(struct walk *walk, uint32_t holder)
{
    struct reference value = {REFERENCE_USERVALUE, holder};
    while (lua_getiuservalue(walk->L, -1, ++value.index) != LUA_TNONE)
        reach(walk, value);
    lua_pop(walk->L, 1);
}

static void open_thread(struct walk *walk, uint32_t holder)
{
    lua_State *thread = lua_tothread(walk->L, -1);
    lua_Debug frame;
    if (!lua_checkstack(thread, 1))
        return;
    bool has_begun = lua_getstack(thread, 0, &frame);
    if (!has_begun && lua_gettop(thread) > 0 && lua_isfunction(thread, 1)) {
        lua_pushvalue(thread, 1);
        lua_xmove(thread, walk->L, 1);
        reach(walk, (struct reference){REFERENCE_FRAME, holder});
    }
    for (int level = 0; level < DEEPEST_LEVEL && lua_getstack(thread, level, &frame); level++) {
        lua_getinfo(thread, "f", &frame);
        lua_xmove(thread, walk->L, 1);
        reach(walk, (struct reference){REFERENCE_FRAME, holder, .level = level});
        struct reference local = {REFERENCE_LOCAL, holder, .level = level};
        while ((local.name = lua_getlocal(thread, &frame, ++local.index))) {
            lua_xmove(thread, walk->L, 1);
            reach(walk, local);
        }
    }
}

static void open_all_found(struct walk *walk)
{
    while (walk->opened < walk->found) {
        uint32_t holder = ++walk->opened;
        int type = lua_rawgeti(walk->L, walk->queue_at, holder);
        if (type == LUA_TTABLE)
            open_table(walk, holder);
        else if (type == LUA_TFUNCTION)
            open_function(walk, holder);
        else if (type == LUA_TTHREAD)
            open_thread(walk, holder);
        else
            open_userdata(walk, holder);
        lua_pop(walk->L, 1);
    }
}

static void reach_in_registry(struct walk *walk, int key)
{
    lua_pushinteger(walk->L, key);
    lua_rawgeti(walk->L, LUA_REGISTRYINDEX, key);
    reach(walk, (struct reference){REFERENCE_FIELD});
    lua_pop(walk->L, 1);
}

static void reach_roots(struct walk *walk, const struct host *host)
{
    lua_State *L = walk->L;
    lua_pushvalue(L, LUA_REGISTRYINDEX);
    for (int at = GLOBALS_AT; at <= LOADED_AT; at++) {
        lua_pushvalue(L, at);
        reach(walk, (struct reference){REFERENCE_ROOT});
    }
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (host->slots[slot] && slot != SLOT_FINALIZERS && slot != SLOT_OBSERVER)
            reach_in_registry(walk, host->slots[slot]);
    }
    for (uint32_t i = 0; i < host->wait_capacity; i++) {
        struct wait *wait = host->waits[i];
        if (wait)
            reach_in_registry(walk, wait->callback ? wait->callback : wait_fiber(wait)->reference);
    }
    lua_pop(L, 1);
}

static void pass_over_others(struct walk *walk, bool is_pooled)
{
    static const char *const libraries[] = {"coroutine", "debug",  "io",    "math",
                                            "os",        "string", "table", "utf8"};
    lua_State *L = walk->L;
    mark_seen(walk, PASSED_OVER_AT);
    mark_seen(walk, LUA_REGISTRYINDEX);
    lua_pushthread(L);
    mark_seen(walk, -1);
    for (size_t i = 0; is_pooled && i < COUNT_OF(libraries); i++) {
        lua_pushstring(L, libraries[i]);
        lua_rawget(L, LOADED_AT);
        mark_seen(walk, -1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

void walk_service(lua_State *L, walk_visitor *visit, void *context)
{
    const struct host *host = host_of(L);
    size_t ceiling_bytes = host->vm->ceiling_bytes;
    host->vm->ceiling_bytes = SIZE_MAX;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_newtable(L);
    struct walk walk = {L, visit, context, .queue_at = lua_gettop(L)};
    pass_over_others(&walk, host->vm->pool);
    reach_roots(&walk, host);
    open_all_found(&walk);
    /* What C modules hold. In a pool, that may as well be a neighbour's. */
    if (!host->vm->pool) {
        lua_pushvalue(L, LUA_REGISTRYINDEX);
        open_table(&walk, 0);
        lua_pop(L, 1);
        open_all_found(&walk);
    }
    map_free(&walk.seen);
    lua_pop(L, 1);
    host->vm->ceiling_bytes = ceiling_bytes;
}
