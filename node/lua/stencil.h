/* Makes copies of a table by copying its bytes, which is ten times as fast as setting its fields.
 * A stencil belongs to one Lua state, and its thread, and lasts as long. */
#ifndef NODE_LUA_STENCIL_H
#define NODE_LUA_STENCIL_H
#include "node/base/base.h"

#include <lua.h>

struct stencil {
    const char *bytes; /* of a table that the registry keeps, and nothing changes */
    size_t size;
    int field_count;
};

/* From the table on top, which it pops. Its keys must be strings, and more than four. */
void stencil_make(struct stencil *stencil, lua_State *L);
void stencil_push_copy(const struct stencil *stencil, lua_State *L);

#endif
