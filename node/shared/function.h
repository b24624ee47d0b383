/* Functions in a sharetable, such as a formula beside its numbers. One has no upvalues, so every
 * state can load it from the same bytes. On the thread that holds `L`.
 *
 * Lua does not check bytecode, so these bytes never go into a message, and the unpacker and
 * snapshots from other nodes refuse them. */
#ifndef NODE_SHARED_FUNCTION_H
#define NODE_SHARED_FUNCTION_H
#include "node/shared/view.h"

/* Pushes the body of EXTENSION_FUNCTION for the function at `index`, which has no upvalues. Can
 * raise. */
void function_push_packed(lua_State *L, int index);

/* Pushes the function that an open view's snapshot has at `word`, above whatever else it took. It
 * is the same one each time. Can raise. */
void function_fetch(lua_State *L, int view_index, uint32_t word);

/* Any thread. Whether there is one among the bytes. */
bool function_is_within(struct reader bytes);

#endif
