/* Protocols, dispatch functions and payloads. */
#include "lualib/skynet/api.h"
#include "node/codec/codec.h"

static int l_register_protocol(lua_State *L)
{
    enum {
        CLASS = 1,
        NAME,
        ID,
        PROTOCOLS
    };
    luaL_checktype(L, CLASS, LUA_TTABLE);
    lua_settop(L, CLASS);
    if (lua_getfield(L, CLASS, "name") != LUA_TSTRING)
        return luaL_error(L, "a protocol needs a name");
    const char *name = lua_tostring(L, NAME);
    lua_Integer id = lua_getfield(L, CLASS, "id") == LUA_TNUMBER ? lua_tointeger(L, ID) : -1;
    if (id < 0 || id > UINT8_MAX || id == PTYPE_WATCH)
        return luaL_error(L, "the protocol %s needs an id from 0 to 255, other than %d", name,
                          PTYPE_WATCH);
    protocols_push(L, host_required(L));
    if (strcmp(name, "lua") == 0 || lua_getfield(L, PROTOCOLS, name) != LUA_TNIL)
        return luaL_error(L, "the protocol %s is registered already", name);
    if (id == PTYPE_RESERVED_LUA || lua_rawgeti(L, PROTOCOLS, id) != LUA_TNIL)
        return luaL_error(L, "the protocol id %d is in use already", (int)id);
    lua_pushvalue(L, CLASS);
    lua_setfield(L, PROTOCOLS, name);
    lua_pushvalue(L, CLASS);
    lua_rawseti(L, PROTOCOLS, id);
    return 0;
}

/* Returns what the slot held, and puts argument `index` there unless that is nil. */
static int exchange_slot(lua_State *L, enum host_slot slot, int index)
{
    struct host *host = host_required(L);
    lua_settop(L, index);
    slot_push(L, host, slot);
    if (lua_toboolean(L, index)) {
        lua_pushvalue(L, index);
        slot_set(L, host, slot);
    }
    return 1;
}

static int l_dispatch(lua_State *L)
{
    struct host *host = host_required(L);
    lua_settop(L, 2);
    bool is_plain, only_asks = !lua_toboolean(L, 2);
    if (only_asks && lua_topointer(L, 1) != host->vm->lua_protocol &&
        lua_tointeger(L, 1) != PTYPE_RESERVED_LUA) {
        protocols_push(L, host);
        lua_pushvalue(L, 1);
        if (lua_rawget(L, -2) == LUA_TNIL)
            return 1;
    }
    protocol_check(L, host, 1, &is_plain);
    if (is_plain)
        return exchange_slot(L, SLOT_LUA_DISPATCH, 2);
    lua_getfield(L, 1, "dispatch");
    if (!only_asks) {
        lua_pushvalue(L, 2);
        lua_setfield(L, 1, "dispatch");
    }
    return 1;
}

static int refuse_unknown(lua_State *L)
{
    return luaL_error(L, "nothing expects the message with session %I from %I",
                      luaL_checkinteger(L, 1), luaL_checkinteger(L, 2));
}

/* The first handler gets one to pass messages on to, as the later ones do. */
static int exchange_unknown_handler(lua_State *L, enum host_slot slot)
{
    exchange_slot(L, slot, 1);
    if (lua_isnil(L, -1))
        lua_pushcfunction(L, refuse_unknown);
    return 1;
}

static int l_dispatch_unknown_request(lua_State *L)
{
    return exchange_unknown_handler(L, SLOT_UNKNOWN_REQUEST);
}

static int l_dispatch_unknown_response(lua_State *L)
{
    return exchange_unknown_handler(L, SLOT_UNKNOWN_RESPONSE);
}

int api_dispatch_message(lua_State *L)
{
    return host_call_module(L, "skynet.callback", "dispatch_message");
}

int api_enqueue(lua_State *L)
{
    struct host *host = host_required(L);
    int type = (int)luaL_checkinteger(L, 1);
    int32_t session = (int32_t)luaL_checkinteger(L, 4);
    uint32_t source = (uint32_t)luaL_checkinteger(L, 5);
    size_t size;
    const char *payload = payload_view(L, 2, &size);
    service_enqueue(host->service,
                    message_stamp(message_copy(payload, size), source, type, session));
    return 0;
}

static int l_packstring(lua_State *L)
{
    codec_pack_string(L, 1);
    return 1;
}

static int l_tostring(lua_State *L)
{
    if (lua_isnoneornil(L, 1))
        return 0;
    size_t size;
    const char *bytes = payload_view(L, 1, &size);
    lua_pushlstring(L, bytes, size);
    return 1;
}

static int l_trash(lua_State *L)
{
    if (lua_type(L, 1) != LUA_TSTRING) {
        luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
        message_free(payload_take(L, 1));
    }
    return 0;
}

const luaL_Reg api_protocol_functions[] = {
    {"register_protocol", l_register_protocol},
    {"dispatch", l_dispatch},
    {"dispatch_unknown_request", l_dispatch_unknown_request},
    {"dispatch_unknown_response", l_dispatch_unknown_response},
    {"dispatch_message", api_dispatch_message},
    {"pack", protocol_pack},
    {"unpack", protocol_unpack},
    {"packstring", l_packstring},
    {"tostring", l_tostring},
    {"trash", l_trash},
    {0},
};
