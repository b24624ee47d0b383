#include "node/builtin.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int compare_path(const void *path, const void *file)
{
    return strcmp(path, ((const struct builtin_file *)file)->path);
}

const struct builtin_file *builtin_find_file(const char *path)
{
    return bsearch(path, builtin_files, builtin_file_count, sizeof *builtin_files, compare_path);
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
