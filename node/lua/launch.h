/* Starting Lua services. */
#ifndef NODE_LUA_LAUNCH_H
#define NODE_LUA_LAUNCH_H
#include "node/base/base.h"

/* Called once, on any thread: with the handle when `start` has returned; with 0 and the cause
 * when the service could not be found, loaded or started; with 0 and NULL when it has exited by
 * itself before `start` returned. */
typedef void launch_done(void *context, uint32_t handle, const char *failure);

/* Any thread but the loop. `line` is "snlua NAME ARGUMENTS". Returns the handle at once, or 0
 * when `done` has already been told of a failure. */
uint32_t host_launch(const char *line, launch_done *done, void *context);

#endif
