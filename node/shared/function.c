/* A body is a Lua chunk, or the address of a C function, which is shorter than any chunk. */
#include "node/shared/function.h"

#include "node/codec/format.h"
#include "node/shared/proxy.h"

void function_push_packed(lua_State *L, int index)
{
    lua_CFunction address = lua_tocfunction(L, index);
    if (address) {
        lua_pushlstring(L, (const char *)&address, sizeof address);
        return;
    }
    int result = lua_gettop(L) + 1;
    lua_pushliteral(L, "");
    lua_getfield(L, result, "dump"); /* a string has the string library's functions */
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    luaL_checktype(L, -1, LUA_TSTRING);
    lua_replace(L, result);
}

void function_fetch(lua_State *L, int view_index, uint32_t word)
{
    if (lua_getiuservalue(L, view_index, VIEW_FUNCTIONS) == LUA_TNIL) {
        lua_newtable(L);
        lua_copy(L, -1, -2);
        lua_setiuservalue(L, view_index, VIEW_FUNCTIONS);
    }
    if (lua_rawgeti(L, -1, word) != LUA_TNIL)
        return;
    struct item body = snapshot_scalar(view_at(L, view_index)->snapshot, word);
    lua_CFunction address;
    if (body.size == sizeof address) {
        memcpy(&address, body.bytes, sizeof address);
        lua_pushcfunction(L, address);
    } else if (luaL_loadbufferx(L, body.bytes, body.size, "=sharetable", "b") != LUA_OK) {
        lua_error(L);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, -4, word);
}

bool function_is_within(struct reader bytes)
{
    for (struct item item; reader_next(&bytes, &item);) {
        if (item.kind == ITEM_EXTENSION && item.extension == EXTENSION_FUNCTION)
            return true;
    }
    return false;
}
