#include "node/builtin.h"

#include <stdbool.h>
#include <string.h>

const struct builtin_file *builtin_find_file(const char *path)
{
    for (const struct builtin_file *file = builtin_files; file->path; file++) {
        if (strcmp(file->path, path) == 0)
            return file;
    }
    return NULL;
}

static bool spells(const char *symbol, const char *module_name)
{
    for (; *symbol; symbol++, module_name++) {
        if (*symbol != (*module_name == '.' ? '_' : *module_name))
            return false;
    }
    return *module_name == '\0';
}

lua_CFunction builtin_find_library(const char *module_name)
{
    for (const struct builtin_library *library = builtin_libraries; library->name; library++) {
        if (spells(library->name, module_name))
            return library->open;
    }
    return NULL;
}
