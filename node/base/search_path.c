#include "node/base/search_path.h"

#include <string.h>

static bool expand(struct search_path *search, const char *name)
{
    size_t size = 0, name_size = strlen(name);
    for (size_t i = 0; i < search->pattern_size; i++) {
        bool is_mark = search->pattern[i] == '?';
        size_t part_size = is_mark ? name_size : 1;
        if (part_size >= sizeof search->file - size)
            return false;
        memcpy(search->file + size, is_mark ? name : &search->pattern[i], part_size);
        size += part_size;
    }
    search->file[size] = '\0';
    return true;
}

bool search_path_next(struct search_path *search, const char *name)
{
    do {
        search->pattern = search->rest + strspn(search->rest, ";");
        search->pattern_size = strcspn(search->pattern, ";");
        search->rest = search->pattern + search->pattern_size;
    } while (search->pattern_size > 0 && !expand(search, name));
    return search->pattern_size > 0;
}
