/* A service's slots and parts, and the small services of host.h. */
#include "node/lua/runtime.h"

#include <ctype.h>

struct part {
    struct part *next;
    const struct host_part *kind;
    _Alignas(max_align_t) char state[];
};

_Thread_local struct host *current_host;

struct host *host_of(lua_State *L)
{
    if (!current_host)
        luaL_error(L, "no service is running this code");
    return current_host;
}

struct host *host_of_service(struct service *service)
{
    return service->handler == dispatch_message ? service->instance : NULL;
}

struct service *host_service(struct host *host)
{
    return host->service;
}

void slot_set(lua_State *L, struct host *host, enum host_slot slot)
{
    int replaced = host->slots[slot], reference = luaL_ref(L, LUA_REGISTRYINDEX);
    host->slots[slot] = MAX_OF(reference, 0);
    if (replaced)
        luaL_unref(L, LUA_REGISTRYINDEX, replaced);
}

void slot_push_table(lua_State *L, struct host *host, enum host_slot slot)
{
    if (!host->slots[slot]) {
        lua_newtable(L);
        slot_set(L, host, slot);
    }
    slot_push(L, host, slot);
}

void host_push_globals(lua_State *L)
{
    slot_push(L, host_of(L), SLOT_GLOBALS);
}

void host_require(lua_State *L, const char *name)
{
    lua_pushcfunction(L, require_module);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

static int return_from(lua_State *L, int status, lua_KContext base)
{
    return lua_gettop(L) - (int)base;
}

int host_tail_call(lua_State *L, int arguments)
{
    int base = lua_gettop(L) - arguments - 1;
    lua_callk(L, arguments, LUA_MULTRET, base, return_from);
    return return_from(L, LUA_OK, base);
}

int host_call_module(lua_State *L, const char *module, const char *name)
{
    luaL_checkstack(L, 3, NULL);
    host_require(L, module);
    lua_getfield(L, -1, name);
    lua_insert(L, 1);
    lua_pop(L, 1);
    return host_tail_call(L, lua_gettop(L) - 1);
}

bool host_check_address(lua_State *L, int index, struct address *address)
{
    size_t size = 0;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &size) : NULL;
    /* A service's arguments are words, so a handle may come as digits. */
    int is_integer = 0;
    lua_Integer handle =
        !text || isdigit((unsigned char)*text) ? lua_tointegerx(L, index, &is_integer) : 0;
    if (LIKELY(is_integer && handle > 0 && handle <= UINT32_MAX)) {
        *address = (struct address){.handle = (uint32_t)handle};
        return true;
    }
    if (is_integer || size == 0)
        luaL_error(L, "invalid service address: %s is neither a handle nor a name",
                   text && !size ? "\"\"" : luaL_tolstring(L, index, NULL));
    return route_parse(text, size, address);
}

uint64_t host_check_delay_ns(lua_State *L, int index)
{
    lua_Number centiseconds = luaL_checknumber(L, index);
    return centiseconds >= LONGEST_DELAY_CS ? HOST_NO_TIMEOUT : timer_delay_ns(centiseconds);
}

void *host_find_part(const struct host *host, const struct host_part *part)
{
    for (struct part *held = host->parts; held; held = held->next) {
        if (held->kind == part)
            return held->state;
    }
    return NULL;
}

void *host_part(struct host *host, const struct host_part *part)
{
    void *state = host_find_part(host, part);
    if (LIKELY(state))
        return state;
    struct part *held = must_zalloc(sizeof *held + part->size);
    held->kind = part;
    held->next = host->parts;
    host->parts = held;
    if (part->intercept && (part->type == PTYPE_RESERVED_LUA || part->type == PTYPE_RESPONSE))
        host->takes_detours = true;
    return held->state;
}

bool host_intercept(struct host *host)
{
    for (struct part *held = host->parts; held; held = held->next) {
        if (held->kind->intercept && held->kind->type == host->message->type &&
            held->kind->intercept(host, held->state, host->message))
            return true;
    }
    return false;
}

void host_close_parts(struct host *host)
{
    for (struct part *held = host->parts; held; held = held->next) {
        if (held->kind->close)
            held->kind->close(host->vm->L, held->state);
        memset(held->state, 0, held->kind->size);
    }
}

void host_free_parts(struct host *host)
{
    for (struct part *held; (held = host->parts); free(held))
        host->parts = held->next;
}
