/* Node names with their addresses, read from the `cluster` file or from a table. Any thread. */
#ifndef CLUSTER_LISTING_H
#define CLUSTER_LISTING_H
#include "node/base/base.h"

#include <lua.h>

#define CLUSTER_NAME_MAX 255
#define CLUSTER_ADDRESSES_MAX 256

struct listed_node {
    char *name;
    char **addresses; /* each once */
    size_t count;     /* 0 for a node that is marked down */
};

/* All zero is empty. It owns its strings. */
struct listing {
    struct listed_node *nodes;
    size_t count;
    bool sets_nowaiting, nowaiting;
};

/* These fill an empty listing, which the caller frees whatever the result. */

/* Reads the table at `index`, and does not raise. */
int listing_read_table(struct listing *listing, lua_State *L, int index, struct error *err);
/* Reads the file that the `cluster` key names, if there is one. */
int listing_read_file(struct listing *listing, struct error *err);

void listing_free(struct listing *listing);

/* Whether `size` bytes can be the name of a node. */
int listing_check_name(const char *name, size_t size, struct error *err);

#endif
