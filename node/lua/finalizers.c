/* Finalizers in a pool.
 *
 * The collector would call an object's `__gc` in whichever service's turn it happened to run. So
 * the object is not marked for finalization. A guard is, which lives exactly as long, knows the
 * owner, and calls the `__gc` as that service. */
#include "node/log/log.h"
#include "node/lua/runtime.h"

#define GUARD "skyharbor.guard"

static int call_finalizer(lua_State *L)
{
    lua_getiuservalue(L, 1, 1);
    if (luaL_getmetafield(L, -1, "__gc") != LUA_TNIL) {
        lua_insert(L, -2);
        lua_call(L, 1, 0);
    }
    return 0;
}

static bool has_ready_fibers(const struct host *host)
{
    return !list_is_empty(&host->woken) || !list_is_empty(&host->forked);
}

static void run_ready(struct errand *errand, struct service *service)
{
    free(errand);
    if (service)
        host_run_ready(host_of_service(service));
}

/* What was forked or woken outside the service's turn would otherwise wait for its next message. */
static void ask_for_turn(const struct host *host)
{
    struct errand *errand = must_alloc(sizeof *errand);
    errand->run = run_ready;
    if (!service_post(host_handle(host), errand))
        free(errand);
}

static int finalize_guard(lua_State *L)
{
    struct host **guard = lua_touserdata(L, 1), *owner = *guard, *bystander = current_host;
    if (!owner)
        return 0;
    *guard = NULL;
    struct vm *vm = owner->vm;
    struct host *resident = vm->resident;
    bool was_unwinding = vm->unwinding, was_ready = has_ready_fibers(owner);
    lua_pushglobaltable(L);
    slot_push(L, owner, SLOT_GLOBALS);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    current_host = vm->resident = owner;

    lua_pushcfunction(L, call_finalizer);
    lua_pushvalue(L, 1);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK)
        log_warning(owner->service, "error in __gc: %s",
                    lua_isstring(L, -1) ? lua_tostring(L, -1) : "?");

    if (owner != bystander) {
        /* Its skynet.exit is not for the code that it has interrupted. */
        vm->unwinding = was_unwinding;
        if (!was_ready && has_ready_fibers(owner))
            ask_for_turn(owner);
    }
    current_host = bystander;
    vm->resident = resident;
    lua_settop(L, 2);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    return 0;
}

/* The service's guards by object, with weak keys. */
static void push_guards(lua_State *L, struct host *host)
{
    bool is_new = !host->slots[SLOT_FINALIZERS];
    slot_push_table(L, host, SLOT_FINALIZERS);
    if (is_new)
        luaL_setmetatable(L, GUARD ".index");
}

static void guard_object(lua_State *L, int object)
{
    struct host *host = host_of(L);
    push_guards(L, host);
    lua_pushvalue(L, object);
    struct host **guard = lua_rawget(L, -2) == LUA_TUSERDATA ? lua_touserdata(L, -1) : NULL;
    if (guard && *guard)
        return;
    lua_pushvalue(L, object);
    guard = lua_newuserdatauv(L, sizeof(struct host *), 1);
    *guard = NULL;
    lua_pushvalue(L, object);
    lua_setiuservalue(L, -2, 1);
    luaL_setmetatable(L, GUARD);
    lua_rawset(L, -4);
    /* Last, so that no guard has an owner which could not find it. */
    *guard = host;
}

/* Upvalues: the stock setmetatable, and "__gc". */
static int set_metatable(lua_State *L)
{
    enum {
        OBJECT = 1,
        METATABLE,
        FINALIZER
    };
    lua_CFunction stock = lua_tocfunction(L, lua_upvalueindex(1));
    if (!lua_istable(L, OBJECT) || !lua_istable(L, METATABLE))
        return stock(L);
    lua_settop(L, METATABLE);
    lua_pushvalue(L, lua_upvalueindex(2));
    if (lua_rawget(L, METATABLE) == LUA_TNIL ||
        luaL_getmetafield(L, OBJECT, "__metatable") != LUA_TNIL)
        return stock(L);
    guard_object(L, OBJECT);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushnil(L);
    lua_rawset(L, METATABLE);
    lua_pushvalue(L, METATABLE);
    lua_setmetatable(L, OBJECT);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushvalue(L, FINALIZER);
    lua_rawset(L, METATABLE);
    lua_settop(L, OBJECT);
    return 1;
}

static int finalize_all(lua_State *L)
{
    struct host *host = current_host;
    /* A finalizer that makes a guard would disturb the walk, so those go to a new table. */
    for (int round = 0; host->slots[SLOT_FINALIZERS]; round++) {
        slot_push(L, host, SLOT_FINALIZERS);
        lua_pushnil(L);
        slot_set(L, host, SLOT_FINALIZERS);
        for (lua_pushnil(L); lua_next(L, -2);) {
            if (round > 0)
                *(struct host **)lua_touserdata(L, -1) = NULL;
            lua_pushcfunction(L, finalize_guard);
            lua_insert(L, -2);
            lua_call(L, 1, 0);
        }
    }
    return 0;
}

void finalizers_run(struct host *host)
{
    host->limit_bytes = 0;
    if (host->slots[SLOT_FINALIZERS])
        free(vm_protect(host, finalize_all, NULL, true));
}

void finalizers_open(lua_State *L)
{
    luaL_newmetatable(L, GUARD);
    lua_pushcfunction(L, finalize_guard);
    lua_setfield(L, -2, "__gc");
    luaL_newmetatable(L, GUARD ".index");
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");

    lua_getglobal(L, "setmetatable");
    lua_pushliteral(L, "__gc");
    lua_pushcclosure(L, set_metatable, 2);
    lua_setglobal(L, "setmetatable");
    lua_pop(L, 2);
}
