/* `require`, whose modules may block. The first coroutine to ask for a module loads it, and the
 * others wait for that one. */
#include "node/lua/runtime.h"

#define LOAD "skyharbor.load"

enum {
    NAME = 1,
    LOADED,
    LOADER,
    ORIGIN,
    GUARD,
    MODULE
};

/* A module that is being loaded in a fiber: a to-be-closed userdata on that fiber's stack, so that
 * it ends however the loading does. Its values are the name, the inits and the waiters' sessions.
 */
struct load {
    struct list link;
    const struct fiber *fiber;
    const char *name;
    bool succeeded;
};

enum {
    LOAD_NAME = 1,
    LOAD_INITS,
    LOAD_WAITERS
};

static void forget_load(lua_State *L, struct load *load)
{
    list_remove(&load->link);
    lua_pushnil(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, load);
}

/* Any that are left lie in coroutines that the program never resumed. */
static void forget_loads(lua_State *L, void *loads)
{
    for (struct list *link; (link = list_shift(loads));)
        forget_load(L, CONTAINER_OF(link, struct load, link));
}

/* The loads under way, the newest last. Each is in the registry under its own address. */
static const struct host_part loads_part = {.size = sizeof(struct list), .close = forget_loads};

static struct list *loads_of(struct host *host)
{
    struct list *loads = host_part(host, &loads_part);
    if (!loads->next)
        list_init(loads);
    return loads;
}

/* The newest load with this name, or for NULL that of the running fiber. */
static struct load *find_load(struct host *host, const char *name)
{
    struct list *loads = loads_of(host);
    for (struct list *link = loads->previous; link != loads; link = link->previous) {
        struct load *load = CONTAINER_OF(link, struct load, link);
        if (name ? strcmp(load->name, name) == 0 : load->fiber == host->running)
            return load;
    }
    return NULL;
}

/* Pops a value, and appends it to one of the load's lists. */
static void append_to(lua_State *L, const struct load *load, int which)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, load);
    if (lua_getiuservalue(L, -1, which) == LUA_TNIL) {
        lua_newtable(L);
        lua_copy(L, -1, -2);
        lua_setiuservalue(L, -3, which);
    }
    lua_pushvalue(L, -3);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 3);
}

static int close_load(lua_State *L)
{
    struct load *load = lua_touserdata(L, 1);
    if (list_is_empty(&load->link))
        return 0;
    struct host *host = host_of(L);
    forget_load(L, load);
    const char *cause = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "it did not finish";
    if (lua_getiuservalue(L, 1, LOAD_WAITERS) == LUA_TNIL)
        return 0;
    for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        int32_t session = (int32_t)lua_tointeger(L, -1);
        if (load->succeeded)
            host_wake(host, session);
        else
            route_fail(0, host_handle(host), session, "require %s failed: %s", load->name, cause);
    }
    return 0;
}

static void begin_load(lua_State *L, struct host *host)
{
    struct load *load = lua_newuserdatauv(L, sizeof *load, LOAD_WAITERS);
    *load = (struct load){.fiber = host->running, .name = lua_tostring(L, NAME)};
    list_init(&load->link);
    lua_pushvalue(L, NAME);
    lua_setiuservalue(L, GUARD, LOAD_NAME);
    if (luaL_newmetatable(L, LOAD)) {
        lua_pushcfunction(L, close_load);
        lua_setfield(L, -2, "__close");
    }
    lua_setmetatable(L, GUARD);
    host_to_close(L, GUARD);
    lua_pushvalue(L, GUARD);
    lua_rawsetp(L, LUA_REGISTRYINDEX, load);
    list_append(loads_of(host), &load->link);
}

/* With the module on top. As in skynet, only the main thread gets Lua's second result: programs
 * pass `require "x"` as the last argument to functions that could take one more. */
static int keep_module(lua_State *L)
{
    const char *name = lua_tostring(L, NAME);
    if (lua_isnil(L, -1) && lua_getfield(L, LOADED, name) == LUA_TNIL)
        lua_pushboolean(L, true);
    lua_pushvalue(L, -1);
    lua_setfield(L, LOADED, name);
    if (L != host_of(L)->vm->L)
        return 1;
    lua_pushvalue(L, ORIGIN);
    return 2;
}

static int run_inits(lua_State *L, int status, lua_KContext next);

/* Calls the module's chunk or one of its inits, and returns the status. Nobody closes a coroutine
 * of the program's own when an error ends it, so there the error is caught on its way. */
static int run_step(lua_State *L, int arguments, lua_KContext next_init)
{
    if (!fiber_using(L))
        return lua_pcallk(L, arguments, 1, 0, next_init, run_inits);
    lua_callk(L, arguments, 1, next_init, run_inits);
    return LUA_OK;
}

static int run_inits(lua_State *L, int status, lua_KContext next)
{
    for (; status == LUA_OK || status == LUA_YIELD; status = run_step(L, 0, ++next)) {
        lua_settop(L, MODULE);
        if (lua_getiuservalue(L, GUARD, LOAD_INITS) == LUA_TNIL ||
            lua_rawgeti(L, -1, next) == LUA_TNIL) {
            lua_settop(L, MODULE);
            int results = keep_module(L);
            ((struct load *)lua_touserdata(L, GUARD))->succeeded = true;
            return results;
        }
    }
    lua_pushcfunction(L, close_load);
    lua_pushvalue(L, GUARD);
    lua_pushvalue(L, -3);
    lua_call(L, 2, 0);
    return lua_error(L);
}

static int after_other_load(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome == WAIT_FAILED)
        return RAISE(L, "%s", (const char *)reply->data);
    lua_getfield(L, LOADED, lua_tostring(L, NAME));
    return 1;
}

static int await_load(lua_State *L, const struct host *host, const struct load *load)
{
    if (load->fiber == host->running)
        return luaL_error(L, "circular dependency: '%s' requires itself", load->name);
    lua_pushinteger(L, host_wait_begin(L, HOST_NO_TIMEOUT));
    append_to(L, load, LOAD_WAITERS);
    return host_wait(L, after_other_load);
}

int require_module(lua_State *L)
{
    struct host *host = host_required(L);
    const char *name = luaL_checkstring(L, NAME);
    lua_settop(L, NAME);
    slot_push(L, host, SLOT_LOADED);
    lua_getfield(L, LOADED, name);
    if (lua_toboolean(L, -1))
        return 1;
    lua_settop(L, LOADED);
    bool may_block = host_can_wait(L);
    const struct load *other = may_block ? find_load(host, name) : NULL;
    if (other)
        return await_load(L, host, other);

    search_module(L, host);
    if (lua_iscfunction(L, LOADER)) {
        search_open_c_module(L);
        return keep_module(L);
    }
    if (may_block)
        begin_load(L, host);
    lua_pushvalue(L, LOADER);
    lua_pushvalue(L, NAME);
    lua_pushvalue(L, ORIGIN);
    if (may_block)
        return run_inits(L, run_step(L, 2, 1), 1);
    lua_call(L, 2, 1);
    return keep_module(L);
}

int require_add_init(lua_State *L)
{
    struct host *host = host_required(L);
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    if (host->is_loading) {
        slot_push_table(L, host, SLOT_INITS);
        lua_pushvalue(L, 1);
        lua_rawseti(L, 2, (lua_Integer)lua_rawlen(L, 2) + 1);
        return 0;
    }
    const struct load *load = find_load(host, NULL);
    if (!load)
        return host_tail_call(L, 0);
    append_to(L, load, LOAD_INITS);
    return 0;
}
