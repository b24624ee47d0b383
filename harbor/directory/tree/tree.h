/* The datacenter's tree: a Lua value, held so that any part of it is found by hashing. Values are
 * msgpack. It has no lock.
 *
 * A value stays packed as it was written, so taking in a large one, or copying it out, costs little
 * more than its bytes do. Later writes into a table are kept beside its bytes. */
#ifndef HARBOR_DIRECTORY_TREE_TREE_H
#define HARBOR_DIRECTORY_TREE_TREE_H
#include "harbor/directory/tree/path.h"

/* Keys in a path plus tables within its value. The codec reads no deeper. */
#define TREE_DEPTH_MAX 200

/* Owns a value. NULL is nil. */
struct tree;

/* A value where it lies, good until its tree changes. All zero is nil. */
struct subtree {
    struct slice bytes;        /* of a scalar, or of a table as it was written */
    struct snapshot *snapshot; /* which has an index of `bytes`, as its table `number` */
    uint32_t number;
    struct table *table; /* if there may have been writes since */
};

struct tree *tree_new_table(void);
/* Reads one value. False means that it is malformed, or has tables more than `depth` deep. */
bool tree_read(struct reader *in, unsigned depth, struct tree **tree);
void tree_free(struct tree *tree);

/* Puts `*value` at a path of one key or more in the table `*root`, making tables on the way, and
 * leaves what was there in `*value`. False means that a scalar is in the way, and the tree still
 * holds what it did. */
bool tree_swap(struct tree **root, struct slice path, struct tree **value);

struct subtree subtree_of(const struct tree *tree);

static inline bool subtree_is_nil(struct subtree value)
{
    return !value.table && value.bytes.size == 0;
}

bool subtree_is_table(struct subtree value);

/* Both give nil for a key of something that is no table. */
struct subtree subtree_child(struct subtree value, struct slice key);
struct subtree subtree_find(struct subtree value, struct slice path);

/* Visits the entries of a table, and none of anything else. False means that a visit gave false,
 * which ends the walk. */
typedef bool subtree_visitor(void *context, struct slice key, struct subtree child);
bool subtree_each(struct subtree value, subtree_visitor *visit, void *context);

void subtree_write(struct subtree value, struct buffer *out);

/* As Lua's `==` would on the scalars, so that 1 equals 1.0, except that a NaN equals itself. */
bool subtree_equals(struct subtree a, struct subtree b);

#endif
