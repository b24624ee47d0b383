#include "lualib/skynet/operate/core.h"

#include "node/base/buffer.h"
#include "node/codec/reader.h"
#include "node/codec/writer.h"
#include "node/config/config.h"
#include "node/lua/code_cache.h"
#include "node/node.h"
#include "node/service/names.h"
#include "node/version.h"

#include <sodium.h>
#include <unistd.h>
#include <uv.h>

static int check_admin_token(const char *value, struct error *err)
{
    return strlen(value) >= 16 ? 0 : fail(err, "it must have at least 16 characters");
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

/* A program for skynet may have a key of this name, for a user or a port. It is only warned of. */
static int check_admin(const char *value, struct error *err)
{
    double port;
    if (!strchr(value, ':'))
        return 0;
    if (config_parse_address(value, &port, err) < 0)
        return -1;
    char *host = must_copy(value, (size_t)(strrchr(value, ':') - value));
    bool is_guarded = is_loopback(host) || config_text("admin_token");
    free(host);
    return is_guarded ? 0 : fail(err, "that is not loopback, so set admin_token too");
}

const struct config_key operate_config_keys[] = {
    {.name = "admin",
     .check = check_admin,
     .is_common_word = true,
     .help = "host:port for /metrics, /healthz, /readyz and the status page."},
    {.name = "admin_token",
     .secret = true,
     .check = check_admin_token,
     .is_common_word = true,
     .help = "What requests to `admin` must show. It is needed off loopback."},
    {0},
};

static int l_admin_address(lua_State *L)
{
    lua_pushstring(L, config_text("admin"));
    return 1;
}

static int l_is_loopback(lua_State *L)
{
    lua_pushboolean(L, is_loopback(luaL_checkstring(L, 1)));
    return 1;
}

static int l_has_admin_token(lua_State *L)
{
    lua_pushboolean(L, config_text("admin_token") != NULL);
    return 1;
}

static int l_is_admin_token(lua_State *L)
{
    size_t size;
    const char *given = luaL_checklstring(L, 1, &size), *token = config_text("admin_token");
    lua_pushboolean(L, token && size == strlen(token) && sodium_memcmp(given, token, size) == 0);
    return 1;
}

static int l_process(lua_State *L)
{
    size_t resident_bytes = 0;
    uv_rusage_t usage = {0};
    uv_resident_set_memory(&resident_bytes);
    uv_getrusage(&usage);
    lua_newtable(L);
    lua_pushinteger(L, getpid());
    lua_setfield(L, -2, "pid");
    lua_pushliteral(L, SKYHARBOR_VERSION);
    lua_setfield(L, -2, "version");
    lua_pushboolean(L, node_is_ready());
    lua_setfield(L, -2, "ready");
    lua_pushinteger(L, (lua_Integer)node_incarnation());
    lua_setfield(L, -2, "life");
    lua_pushinteger(L, (lua_Integer)resident_bytes);
    lua_setfield(L, -2, "resident");
    lua_pushnumber(L, (lua_Number)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                          (lua_Number)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    lua_setfield(L, -2, "cpu");
    return 1;
}

static void write_name(void *buffer, const char *name, uint32_t handle)
{
    writer_text(buffer, name);
    writer_uint64(buffer, handle);
}

static int l_local_names(lua_State *L)
{
    struct buffer names = {0};
    names_each(write_name, &names);
    size_t size;
    lua_pushlstring(L, names.bytes, names.size);
    buffer_free(&names);
    const char *bytes = lua_tolstring(L, -1, &size);
    lua_newtable(L);
    struct reader reader = reader_of(bytes, size);
    struct item name = {0}, handle = {0};
    while (reader_next(&reader, &name) && reader_next(&reader, &handle)) {
        lua_pushlstring(L, name.bytes, name.size);
        lua_pushinteger(L, handle.integer);
        lua_rawset(L, -3);
    }
    return 1;
}

static int l_name_of(lua_State *L)
{
    char name[256];
    const struct service *service = handle_pin((uint32_t)luaL_checkinteger(L, 1));
    if (!service)
        return 0;
    snprintf(name, sizeof name, "%s", service->name);
    bool is_lua = service->module->named_by_argument;
    handle_unpin();
    lua_pushstring(L, name);
    lua_pushboolean(L, is_lua);
    return 2;
}

/* `name` may be NULL, for any. A handle with an id of 0 would be found by every node. */
static bool is_service(uint32_t handle, const char *name)
{
    const struct service *service = handle_pin(handle);
    if (!service)
        return false;
    bool matches = service_handle(service) == handle && !service->outlet &&
                   (!name || strcmp(service->name, name) == 0);
    handle_unpin();
    return matches;
}

static int l_handles(lua_State *L)
{
    bool is_one = lua_isinteger(L, 1);
    const char *name = is_one ? NULL : luaL_optstring(L, 1, NULL);
    uint32_t handle = is_one ? (uint32_t)lua_tointeger(L, 1) : handle_next(0);
    lua_newtable(L);
    for (lua_Integer count = 0; handle; handle = is_one ? 0 : handle_next(handle)) {
        if (is_service(handle, name)) {
            lua_pushinteger(L, handle);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int l_install_code(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    lua_pushinteger(L, code_cache_install(L, luaL_checkstring(L, 1), text, size));
    return 1;
}

static int l_builtin_file(lua_State *L)
{
    const struct builtin_file *file = builtin_find_file(luaL_checkstring(L, 1));
    luaL_argcheck(L, file, 1, "no such file");
    lua_pushlstring(L, file->bytes, (size_t)(file->end - file->bytes));
    return 1;
}

/* ---- For a service that is being looked into, in its own turn */

static int l_adopt_code(lua_State *L)
{
    code_cache_adopt(host_of(L), luaL_checkstring(L, 1), luaL_checkinteger(L, 2));
    return 0;
}

static int l_observe(lua_State *L)
{
    struct host *host = host_of(L);
    lua_settop(L, 1);
    host->takes_detours =
        (host->takes_detours & ~DETOUR_OBSERVER) | (lua_isnil(L, 1) ? 0 : DETOUR_OBSERVER);
    slot_set(L, host, SLOT_OBSERVER);
    return 0;
}

static int l_begin_trace(lua_State *L)
{
    trace_collect(L, host_of(L)->running, luaL_checkstring(L, 1), luaL_checkstring(L, 2));
    return 0;
}

int luaopen_skynet_operate_core(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"admin_address", l_admin_address},
        {"is_loopback", l_is_loopback},
        {"has_admin_token", l_has_admin_token},
        {"is_admin_token", l_is_admin_token},
        {"process", l_process},
        {"local_names", l_local_names},
        {"name_of", l_name_of},
        {"handles", l_handles},
        {"install_code", l_install_code},
        {"builtin_file", l_builtin_file},
        {"adopt_code", l_adopt_code},
        {"observe", l_observe},
        {"begin_trace", l_begin_trace},
        {0},
    };
    luaL_newlib(L, functions);
    luaL_setfuncs(L, census_functions, 0);
    luaL_setfuncs(L, survey_functions, 0);
    luaL_setfuncs(L, sampler_functions, 0);
    luaL_setfuncs(L, heap_functions, 0);
    luaL_setfuncs(L, closure_functions, 0);
    return 1;
}
