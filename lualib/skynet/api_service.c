/* A service's life, its addresses, its settings and its log. */
#include "lualib/skynet/api.h"
#include "lualib/skynet/logging.h"
#include "node/config/config.h"
#include "node/lua/launch.h"
#include "node/service/commands.h"
#include "node/service/names.h"

/* ---- Starting. The stack holds the start function, and the list of inits above it. */

static int run_inits(lua_State *L, int status, lua_KContext next)
{
    for (; lua_rawgeti(L, 2, next) != LUA_TNIL; next++)
        lua_callk(L, 0, 0, next + 1, run_inits);
    lua_pushnil(L);
    slot_set(L, current_host, SLOT_INITS);
    lua_settop(L, 1);
    return host_tail_call(L, 0);
}

static int l_init_service(lua_State *L)
{
    struct host *host = host_required(L);
    wait_check_fiber(L, host)->is_start = host->launch != NULL;
    host->has_called_start = true;
    lua_settop(L, 1);
    if (slot_push(L, host, SLOT_INITS) != LUA_TNIL)
        return run_inits(L, LUA_OK, 1);
    lua_settop(L, 1);
    return host_tail_call(L, 0);
}

static int run_start(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    return l_init_service(L);
}

static int l_start(lua_State *L)
{
    struct host *host = host_required(L);
    luaL_argexpected(L, !lua_isnoneornil(L, 1), 1, "function");
    if (host->has_exited)
        return 0;
    if (api_push_replacement(L, host, "dispatch_message", api_dispatch_message))
        log_warning(host->service, "skynet.dispatch_message has been replaced, but messages do "
                                   "not go through it; use skynet.filter, or wrap the handlers");
    lua_settop(L, 1);
    lua_pushcclosure(L, run_start, 1);
    wait_end_soon(host, wait_begin_callback(L, host, NULL, HOST_NO_TIMEOUT));
    host->has_called_start = true;
    return 0;
}

static int l_exit(lua_State *L)
{
    struct host *host = host_required(L);
    service_end(host_handle(host), snlua_exit_cause);
    host->has_exited = true;
    if (!host->running || host->running->L != L || !lua_isyieldable(L))
        return interrupt_unwind(L, host);
    host->running->state = FIBER_RUNNING;
    return lua_yield(L, 0);
}

/* ---- Launching */

struct launcher {
    uint32_t handle;
    int32_t session;
};

static void tell_launcher(void *context, uint32_t handle, const char *failure)
{
    struct launcher *launcher = context;
    if (failure)
        route_fail(0, launcher->handle, launcher->session, "%s", failure);
    else
        route_send(NULL, launcher->handle,
                   message_stamp(message_new(0), handle, PTYPE_RESPONSE, launcher->session));
    free(launcher);
}

static int after_launch(lua_State *L, enum wait_outcome outcome, const struct message *reply)
{
    if (outcome == WAIT_FAILED)
        return RAISE(L, "call failed: cannot start %s: %s", lua_tostring(L, 1),
                     (const char *)reply->data);
    if (reply->source == 0)
        return 0;
    lua_pushinteger(L, reply->source);
    return 1;
}

static int l_newservice(lua_State *L)
{
    struct host *host = host_required(L);
    struct fiber *fiber = wait_check_fiber(L, host);
    luaL_checkstring(L, 1);
    int count = lua_gettop(L);
    while (lua_isnil(L, count))
        count--;
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    luaL_addstring(&line, "snlua");
    for (int i = 1; i <= count; i++) {
        luaL_argexpected(L, lua_isstring(L, i) || lua_isboolean(L, i), i, "string or number");
        luaL_addchar(&line, ' ');
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    luaL_pushresult(&line);
    struct launcher *launcher = must_alloc(sizeof *launcher);
    *launcher = (struct launcher){host_handle(host), wait_begin(fiber, HOST_NO_TIMEOUT)};
    fiber->wait.to =
        (struct address){.handle = host_launch(lua_tostring(L, -1), tell_launcher, launcher)};
    return host_wait(L, after_launch);
}

/* ---- Addresses */

static int l_self(lua_State *L)
{
    lua_pushinteger(L, host_handle(host_required(L)));
    return 1;
}

static int l_localname(lua_State *L)
{
    size_t size;
    const char *name = luaL_checklstring(L, 1, &size);
    uint32_t handle = names_find(name, size);
    if (handle)
        lua_pushinteger(L, handle);
    return handle ? 1 : 0;
}

static int l_address(lua_State *L)
{
    lua_settop(L, 1);
    if (lua_type(L, 1) != LUA_TNUMBER) {
        luaL_tolstring(L, 1, NULL);
        return 1;
    }
    char text[24];
    snprintf(text, sizeof text, ":%08llx", (unsigned long long)luaL_checkinteger(L, 1));
    lua_pushstring(L, text);
    return 1;
}

static int l_harbor(lua_State *L)
{
    uint32_t handle = (uint32_t)luaL_checkinteger(L, 1);
    lua_pushinteger(L, handle_node(handle));
    lua_pushboolean(L, !handle_is_local(handle));
    return 2;
}

/* ---- Settings, figures and the log */

static int l_getenv(lua_State *L)
{
    lua_pushstring(L, config_getenv(luaL_checkstring(L, 1)));
    return 1;
}

static int l_setenv(lua_State *L)
{
    struct error err;
    if (config_setenv(luaL_checkstring(L, 1), luaL_checkstring(L, 2), &err) != 0)
        return luaL_error(L, "%s", err.text);
    return 0;
}

static int push_stat(lua_State *L, const char *what)
{
    struct command_result result;
    const char *text = command_run(host_required(L)->service, "STAT", what, &result);
    /* As in skynet, an unknown one is 0. */
    if (!lua_stringtonumber(L, text))
        lua_pushinteger(L, 0);
    return 1;
}

static int l_stat(lua_State *L)
{
    return push_stat(L, luaL_checkstring(L, 1));
}

static int l_mqlen(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)mailbox_length(&host_required(L)->service->mailbox));
    return 1;
}

static int l_endless(lua_State *L)
{
    push_stat(L, "endless");
    lua_pushboolean(L, lua_tointeger(L, -1) == 1);
    return 1;
}

static int l_memlimit(lua_State *L)
{
    struct host *host = host_required(L);
    lua_Number bytes = luaL_checknumber(L, 1);
    luaL_argcheck(L, bytes >= 1 && bytes < 0x1p62, 1,
                  "the limit must be a positive number of bytes");
    host->limit_bytes = (size_t)bytes;
    vm_enter(host, L);
    return 0;
}

static int l_error(lua_State *L)
{
    return logging_write(L, LOG_LEVEL_INFO);
}

const luaL_Reg api_service_functions[] = {
    {"start", l_start},
    {"init", require_add_init},
    {"init_service", l_init_service},
    {"exit", l_exit},
    {"newservice", l_newservice},
    {"self", l_self},
    {"localname", l_localname},
    {"address", l_address},
    {"harbor", l_harbor},
    {"getenv", l_getenv},
    {"setenv", l_setenv},
    {"stat", l_stat},
    {"mqlen", l_mqlen},
    {"endless", l_endless},
    {"memlimit", l_memlimit},
    {"error", l_error},
    {0},
};
