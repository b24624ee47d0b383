/* The globals, `package` and loaded modules of a pooled service. In the pool's turn.
 *
 * The state's own are only a model, which each service gets a copy of. While a service runs, its
 * copy is the state's table of globals, so `load` and C modules use it unawares. */
#ifndef NODE_LUA_ENVIRONMENT_H
#define NODE_LUA_ENVIRONMENT_H
#include "node/lua/runtime.h"
#include "node/lua/stencil.h"

struct environment_model {
    struct stencil globals, package, loaded;
};

/* Once the state's own globals are what each service is to start with. */
void environment_prepare(struct environment_model *model, lua_State *L);
/* Fills the host's slots, and makes it resident. */
void environment_open(const struct environment_model *model, lua_State *L, struct host *host);

#endif
