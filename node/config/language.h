/* The language of config files: Lua with `include "FILE"` as its one function, in which `$NAME`
 * outside comments stands for an environment variable. Any thread that owns the Lua state. */
#ifndef NODE_CONFIG_LANGUAGE_H
#define NODE_CONFIG_LANGUAGE_H
#include "node/base/base.h"

#include <lua.h>

#define CONFIG_MAX_FILE_BYTES (16 << 20)
#define CONFIG_MAX_INCLUDE_DEPTH 32

/* Runs a file and pushes the table of its globals. On failure it pushes nothing. */
int config_read_table(lua_State *L, const char *path, struct error *err);

/* The same in detail, on the top three values, which are tables and stay:
 *   values   the globals
 *   origins  for each global, the "file:line" that set it. One that is `true` here is fixed, and
 *            assignments to it are ignored.
 *   used     `true` for each global that the files read */
int config_evaluate(lua_State *L, const char *path, struct error *err);

#endif
