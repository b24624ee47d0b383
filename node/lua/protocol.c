/* Protocols and payloads. A protocol is a class, a table that programs may change at any time.
 * "lua" has none until a program asks for it, and so costs no look-ups. */
#include "node/codec/codec.h"
#include "node/lua/runtime.h"

const char *payload_view(lua_State *L, int index, size_t *size)
{
    if (lua_type(L, index) == LUA_TSTRING)
        return lua_tolstring(L, index, size);
    *size = 0;
    if (lua_isnoneornil(L, index))
        return "";
    if (!lua_isuserdata(L, index))
        luaL_error(L, "a payload must be a string, or a pointer and a size, not a %s",
                   luaL_typename(L, index));
    int is_integer;
    lua_Integer length = lua_tointegerx(L, index + 1, &is_integer);
    const char *bytes = lua_touserdata(L, index);
    if (!is_integer || length < 0 || length > UINT32_MAX || (!bytes && length > 0))
        luaL_error(L, "a payload's pointer must be followed by its size");
    *size = (size_t)length;
    return bytes;
}

NEVER_INLINE struct message *payload_take(lua_State *L, int index)
{
    size_t size;
    const char *bytes = payload_view(L, index, &size);
    bool is_pointer = lua_islightuserdata(L, index);
    /* Passing on the payload of the message in hand is a mistake that costs only a copy. */
    const struct message *in_hand = current_host ? current_host->message : NULL;
    bool is_borrowed = in_hand && bytes == in_hand->data && !dispatch_is_lent(in_hand);
    if (is_pointer && !is_borrowed)
        return message_wrap((void *)bytes, size, NULL);
    if (size > route_max_message())
        luaL_error(L, "a payload of %I bytes is larger than max_message", (lua_Integer)size);
    return message_copy(bytes, size);
}

int protocol_pack(lua_State *L)
{
    size_t size;
    void *block = codec_pack_block(L, 1, &size);
    lua_pushlightuserdata(L, block);
    lua_pushinteger(L, (lua_Integer)size);
    return 2;
}

int protocol_unpack(lua_State *L)
{
    size_t size;
    const char *bytes = payload_view(L, 1, &size);
    return size > 0 ? codec_unpack(L, bytes, size) : 0;
}

static int dispatch_debug(lua_State *L)
{
    return host_call_module(L, "skynet.debug", "dispatch");
}

/* Adds a class to the table on top of the stack, and leaves it above that. */
static void add_class(lua_State *L, const char *name, int id, bool packs_values)
{
    lua_createtable(L, 0, packs_values ? 5 : 2);
    lua_pushstring(L, name);
    lua_setfield(L, -2, "name");
    lua_pushinteger(L, id);
    lua_setfield(L, -2, "id");
    if (packs_values)
        luaL_setfuncs(L, (luaL_Reg[]){{"pack", protocol_pack}, {"unpack", protocol_unpack}, {0}},
                      0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, name);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, id);
}

NEVER_INLINE void protocols_push(lua_State *L, struct host *host)
{
    if (LIKELY(host->slots[SLOT_PROTOCOLS])) {
        slot_push(L, host, SLOT_PROTOCOLS);
        return;
    }
    luaL_checkstack(L, 4, NULL);
    lua_newtable(L);
    add_class(L, "response", PTYPE_RESPONSE, false);
    lua_pop(L, 1);
    add_class(L, "error", PTYPE_ERROR, false);
    lua_pop(L, 1);
    add_class(L, "debug", PTYPE_RESERVED_DEBUG, true);
    lua_pushcfunction(L, dispatch_debug);
    lua_setfield(L, -2, "dispatch");
    lua_pop(L, 1);
    lua_pushvalue(L, -1);
    slot_set(L, host, SLOT_PROTOCOLS);
}

void protocols_expose_lua(lua_State *L, struct host *host)
{
    if (host->lua_protocol_is_exposed)
        return;
    protocols_push(L, host);
    add_class(L, "lua", PTYPE_RESERVED_LUA, true);
    slot_push(L, host, SLOT_LUA_DISPATCH);
    lua_setfield(L, -2, "dispatch");
    lua_pop(L, 2);
    host->lua_protocol_is_exposed = true;
    host->takes_detours = true;
}

int protocol_check(lua_State *L, struct host *host, int index, bool *is_plain)
{
    *is_plain = !host->lua_protocol_is_exposed &&
                (LIKELY(lua_topointer(L, index) == host->vm->lua_protocol) ||
                 lua_tointeger(L, index) == PTYPE_RESERVED_LUA);
    if (LIKELY(*is_plain))
        return PTYPE_RESERVED_LUA;
    luaL_checkstack(L, 4, NULL);
    luaL_checkany(L, index);
    protocols_push(L, host);
    lua_pushvalue(L, index);
    if (lua_rawget(L, -2) != LUA_TTABLE)
        luaL_error(L, "no protocol %s is registered in this service",
                   luaL_tolstring(L, index, NULL));
    lua_getfield(L, -1, "id");
    int id = (int)lua_tointeger(L, -1);
    lua_copy(L, -2, index);
    lua_pop(L, 3);
    return id;
}

struct message *protocol_pack_message(lua_State *L, int class, int first, const struct address *to)
{
    if (UNLIKELY(class)) {
        if (lua_getfield(L, class, "pack") == LUA_TNIL) {
            lua_getfield(L, class, "name");
            luaL_error(L, "the protocol %s has no pack function", lua_tostring(L, -1));
        }
        if (lua_tocfunction(L, -1) != protocol_pack) {
            lua_insert(L, first);
            lua_call(L, lua_gettop(L) - first, 2);
            return payload_take(L, first);
        }
        lua_pop(L, 1);
    }
    if (LIKELY(!to->outlet))
        return codec_pack_message(L, first,
                                  handle_is_local(to->handle) ? CODEC_THIS_NODE : CODEC_OTHER_NODE);
    /* A global name may yet turn out to be on this node. */
    return codec_pack_message(L, first, to->outlet->resolve ? CODEC_UNKNOWN : CODEC_OTHER_NODE);
}
