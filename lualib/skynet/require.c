/* What a `lualoader` that was written for skynet expects to find. */
#include "node/lua/runtime.h"

int luaopen_skynet_require(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"require", require_module}, {"init", require_add_init}, {0}};
    luaL_newlib(L, functions);
    return 1;
}
