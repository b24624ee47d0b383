/* Logging from Lua. In the turn of the service that `L` runs for, if it still has one. */
#ifndef LUALIB_SKYNET_LOGGING_H
#define LUALIB_SKYNET_LOGGING_H
#include "node/log/log.h"

#include <lua.h>

/* Logs all the values on the stack, joined by spaces. Used as `return logging_write(L, level)`,
 * because the service may be paused there. Can raise. */
int logging_write(lua_State *L, enum log_level level);

#endif
