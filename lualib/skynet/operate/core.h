/* The parts of skynet.operate.core, which types/skynet/operate/core.lua describes. They are for
 * the node's inspector, and run in its turn unless they say otherwise. */
#ifndef LUALIB_SKYNET_OPERATE_CORE_H
#define LUALIB_SKYNET_OPERATE_CORE_H
#include "node/lua/runtime.h"

extern const luaL_Reg census_functions[];
extern const luaL_Reg survey_functions[];
extern const luaL_Reg sampler_functions[];
/* In the turn of the service that is looked into. */
extern const luaL_Reg heap_functions[];
extern const luaL_Reg closure_functions[];

#endif
