/* What is compiled into the executable. scripts/builtins.sh generates these tables by looking
 * through the tree, which is how `node` starts code that it knows nothing about. All constant. */
#ifndef NODE_BUILTIN_H
#define NODE_BUILTIN_H
#include <lua.h>
#include <stddef.h>

/* Every file under lualib/ and service/ that is not C, by its path in the tree. */
struct builtin_file {
    const char *path;
    const char *bytes, *end; /* *end is a terminator */
};

/* Every function defined as `int luaopen_NAME(lua_State *L)`. */
struct builtin_library {
    const char *name; /* with `_` for `.` */
    lua_CFunction open;
};

/* Each table ends with a zeroed item. */
extern const struct builtin_file builtin_files[]; /* sorted by path */
extern const size_t builtin_file_count;
extern const struct builtin_library builtin_libraries[];
/* Every `const struct module NAME_module = `. */
extern const struct module *const builtin_modules[];
/* Every `const struct config_key NAME_config_keys[] = `. */
extern const struct config_key *const builtin_config_keys[];

/* NULL when there is none. */
const struct builtin_file *builtin_find_file(const char *path);
lua_CFunction builtin_find_library(const char *module_name);

#endif
