/* The datacenter's tree: a Lua value, held so that any part of it is found by hashing. NULL is nil.
 * Values are msgpack, and a path is msgpack keys one after another. It has no lock. */
#ifndef HARBOR_DIRECTORY_TREE_H
#define HARBOR_DIRECTORY_TREE_H
#include "harbor/directory/wire.h"
#include "node/base/map.h"

/* Keys in a path plus tables within its value. The codec reads no deeper. */
#define TREE_DEPTH_MAX 200

struct tree {
    uint32_t size; /* of a scalar's encoding; 0 for a table */
    union {
        struct map children; /* by encoded key */
        char bytes[sizeof(struct map)];
    };
};

static inline bool tree_is_table(const struct tree *tree)
{
    return tree && tree->size == 0;
}

struct tree *tree_new_table(void);
void tree_free(struct tree *tree);

/* Reads one value. False means that it is malformed, or has tables more than `depth` deep. */
bool tree_read(struct reader *in, unsigned depth, struct tree **tree);
void tree_write(const struct tree *tree, struct buffer *out);

/* As Lua's `==` would on the scalars, so that 1 equals 1.0, except that a NaN equals itself. */
bool tree_equals(const struct tree *a, const struct tree *b);

/* Both give NULL for a key of something that is no table. */
const struct tree *tree_child(const struct tree *tree, struct slice key);
const struct tree *tree_find(const struct tree *tree, struct slice path);

/* Puts `*value` at a path of one key or more, making tables on the way, and leaves what was there
 * in `*value`. False means that a scalar is in the way, and nothing has changed. */
bool tree_swap(struct tree *root, struct slice path, struct tree **value);

/* Takes the first key off `path`. False means that there is none. */
bool path_shift(struct slice *path, struct slice *key);
/* Appends a path as Lua would write it, such as `a.b[1]`, and a terminator. */
void path_describe(struct slice path, struct buffer *text);

#endif
