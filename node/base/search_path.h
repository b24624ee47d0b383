/* Search paths such as "./service/?.lua;./lib/?/init.lua". Any thread. */
#ifndef NODE_BASE_SEARCH_PATH_H
#define NODE_BASE_SEARCH_PATH_H
#include "node/base/base.h"

#include <limits.h>

struct search_path {
    const char *rest; /* set this to the path */
    const char *pattern;
    size_t pattern_size;
    char file[PATH_MAX];
};

/* Moves on to the next pattern, and puts it in `file` with `name` for each question mark. A
 * result that is too long for a file name is passed over. False means that there are no more. */
bool search_path_next(struct search_path *search, const char *name);

#endif
