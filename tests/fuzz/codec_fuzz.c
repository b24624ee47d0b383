/* Any bytes either unpack or raise. What unpacks survives a round trip, and what can be indexed
 * can be walked to its end and read back key by key. */
#include "tests/unit/codec_fixture.h"

#include <stdio.h>

static const char property[] =
    "local function walk(shared)\n"
    "  for key, value in next, shared do\n"
    "    assert(rawequal(shared[key], value) or value ~= value)\n"
    "    if type(value) == 'table' then walk(value) end\n"
    "  end\n"
    "end\n"
    "local function has_table_key(t)\n"
    "  for key, value in pairs(t) do\n"
    "    if type(key) == 'table' or type(value) == 'table' and has_table_key(value) then\n"
    "      return true\n"
    "    end\n"
    "  end\n"
    "end\n"
    "function check(bytes)\n"
    "  local values = table.pack(pcall(unpack, bytes))\n"
    "  if not values[1] then return pcall(index, bytes) end\n"
    "  local again = table.pack(true, unpack(pack(table.unpack(values, 2, values.n))))\n"
    "  assert(has_table_key(values) or same(values, again))\n"
    "  local indexed, shared = pcall(index, bytes)\n"
    "  if indexed and type(shared) == 'table' then\n"
    "    walk(shared)\n"
    "    assert(same(values[2], shared))\n"
    "  end\n"
    "end";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L) {
        L = fixture_state();
        (void)luaL_dostring(L, property);
    }
    lua_getglobal(L, "check");
    lua_pushlstring(L, (const char *)data, size);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        abort();
    }
    return 0;
}
