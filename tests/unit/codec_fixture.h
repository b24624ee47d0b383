/* What the codec needs from a node, and a Lua state with its functions, for tests that run it
 * alone. One file of a program includes this. */
#ifndef TESTS_UNIT_CODEC_FIXTURE_H
#define TESTS_UNIT_CODEC_FIXTURE_H
#include "node/codec/codec.h"
#include "node/node.h"
#include "node/service/route.h"
#include "node/shared/frozen.h"

#include <lualib.h>

static uint64_t fixture_incarnation = 1;
static size_t fixture_max_message = 1 << 20;

uint64_t node_incarnation(void)
{
    return fixture_incarnation;
}

size_t route_max_message(void)
{
    return fixture_max_message;
}

static int fixture_pack(lua_State *L)
{
    codec_pack_string(L, 1);
    return 1;
}

static int fixture_unpack(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    return codec_unpack(L, bytes, size);
}

/* The frozen value for packed bytes. */
static int fixture_index(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct error err;
    struct view *view = view_new(L);
    view->snapshot = snapshot_new(must_copy(bytes, size), size, &err);
    if (!view->snapshot)
        return luaL_error(L, "%s", err.text);
    frozen_push(L, view->snapshot, 0);
    return 1;
}

static lua_State *fixture_state(void)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    shared_open_base(L);
    lua_register(L, "pack", fixture_pack);
    lua_register(L, "unpack", fixture_unpack);
    lua_register(L, "index", fixture_index);
    /* Table keys are matched by trying each, and NaN equals itself. */
    (void)luaL_dostring(
        L, "function same(a, b)\n"
           "  if type(a) ~= 'table' or type(b) ~= 'table' then\n"
           "    return math.type(a) == math.type(b) and (a == b or a ~= a and b ~= b)\n"
           "  end\n"
           "  local surplus = 0\n"
           "  for key, value in pairs(a) do\n"
           "    local found = type(key) ~= 'table' and same(value, b[key])\n"
           "    for other, item in pairs(type(key) == 'table' and b or {}) do\n"
           "      found = found or same(key, other) and same(value, item)\n"
           "    end\n"
           "    if not found then return false end\n"
           "    surplus = surplus + 1\n"
           "  end\n"
           "  for _ in pairs(b) do surplus = surplus - 1 end\n"
           "  return surplus == 0\n"
           "end");
    return L;
}

#endif
