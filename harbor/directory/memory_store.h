/* The store of a lone node that keeps nothing: a command is in the log as soon as it is made. */
#ifndef HARBOR_DIRECTORY_MEMORY_STORE_H
#define HARBOR_DIRECTORY_MEMORY_STORE_H
#include "harbor/directory/directory.h"

struct memory_store {
    struct store store;
    struct store_user *user;
    uint64_t revision;
};

/* On the loop. The node has joined when this returns. */
void memory_store_start(struct memory_store *memory, struct directory *directory,
                        const struct join *join);

#endif
