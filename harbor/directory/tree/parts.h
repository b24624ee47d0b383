/* How a tree lies in memory. tree.c makes and changes it, and subtree.c reads it. */
#ifndef HARBOR_DIRECTORY_TREE_PARTS_H
#define HARBOR_DIRECTORY_TREE_PARTS_H
#include "harbor/directory/tree/tree.h"
#include "node/base/map.h"
#include "node/shared/snapshot.h"

/* A leaf, which is a scalar or a small table, has its bytes behind it. */
struct tree {
    uint32_t size; /* 0 for a struct table */
};

struct table {
    struct tree tree;
    /* What it held when it was written, or NULL. The tables below it that have been written to
     * share the snapshot, and `number` is 0 only in the topmost. */
    struct snapshot *base;
    uint32_t number;
    size_t dead_bytes;  /* in the topmost: those of the snapshot that have been written over */
    struct map changes; /* by encoded key */
};

/* Among the changes, hides a key of the base. */
extern struct tree tree_removed;

static inline struct table *as_table(const struct tree *tree)
{
    return tree && tree->size == 0 && tree != &tree_removed ? (struct table *)tree : NULL;
}

static inline struct subtree in_snapshot(struct snapshot *snapshot, uint32_t number)
{
    struct reader in = snapshot_bytes(snapshot, number);
    return (struct subtree){{in.at, reader_left(&in)}, snapshot, number};
}

static inline struct subtree base_of(const struct table *table)
{
    return table->base ? in_snapshot(table->base, table->number) : (struct subtree){0};
}

#endif
