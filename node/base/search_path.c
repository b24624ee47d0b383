#include "node/base/search_path.h"

#include <string.h>

static bool expand(struct search_path *search, const char *name)
{
    size_t size = 0, name_size = strlen(name);
    for (const char *at = search->pattern; at < search->rest;) {
        const char *mark = memchr(at, '?', (size_t)(search->rest - at));
        bool is_name = mark == at;
        size_t part_size = is_name ? name_size : (size_t)((mark ? mark : search->rest) - at);
        if (part_size >= sizeof search->file - size)
            return false;
        memcpy(search->file + size, is_name ? name : at, part_size);
        size += part_size;
        at += is_name ? 1 : part_size;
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
