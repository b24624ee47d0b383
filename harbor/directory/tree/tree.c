#include "harbor/directory/tree/parts.h"

/* A table up to this size has no index, and is searched from its start. */
#define LEAF_TABLE_BYTES 128
/* Less than this is not worth packing a table anew for. */
#define DEAD_BYTES_MIN (64 << 10)

struct tree tree_removed;

/* ---- Making */

struct tree *tree_new_table(void)
{
    return must_zalloc(sizeof(struct table));
}

static struct tree *new_leaf(struct slice bytes)
{
    struct tree *leaf = must_alloc(sizeof *leaf + bytes.size);
    leaf->size = (uint32_t)bytes.size;
    memcpy(leaf + 1, bytes.bytes, bytes.size);
    return leaf;
}

/* Of a value that has no `table`. */
static struct tree *copy_of(struct subtree value)
{
    if (!value.snapshot)
        return subtree_is_nil(value) ? NULL : new_leaf(value.bytes);
    struct table *table = must_alloc(sizeof *table);
    *table = (struct table){.base = snapshot_retain(value.snapshot), .number = value.number};
    return &table->tree;
}

static void clear(struct table *table)
{
    MAP_EACH (change, &table->changes)
        tree_free(change->value);
    map_free(&table->changes);
    snapshot_release(table->base);
    *table = (struct table){0};
}

void tree_free(struct tree *tree)
{
    if (as_table(tree))
        clear(as_table(tree));
    if (tree != &tree_removed)
        free(tree);
}

struct filling {
    struct table *table;
    unsigned depth;
};

/* Tables that are used as keys may be encoded alike, and are then told apart by a number behind the
 * encoding. */
static bool add_child(void *context, struct slice key, struct subtree child)
{
    const struct filling *filling = context;
    struct table *table = filling->table;
    struct reader in = slice_reader(child.bytes);
    struct tree *tree;
    if (!tree_read(&in, filling->depth, &tree))
        return false;
    struct buffer stored = {0};
    buffer_append(&stored, key.bytes, key.size);
    if (map_get_text(&table->changes, key.bytes, key.size))
        writer_uint64(&stored, table->changes.count);
    map_put_text(&table->changes, stored.bytes, stored.size, tree);
    buffer_free(&stored);
    return true;
}

/* Gives each entry a tree of its own. */
static bool unpack(struct table *table, struct slice bytes, unsigned depth)
{
    return depth > 0 &&
           subtree_each((struct subtree){bytes}, add_child, &(struct filling){table, depth - 1});
}

/* There is no snapshot of a large table that has tables as keys, and it cannot vouch for the depth
 * of one that is near the limit. */
static bool fill(struct table *table, struct slice bytes, unsigned depth)
{
    struct error err;
    char *copy = must_copy(bytes.bytes, bytes.size);
    struct snapshot *base = snapshot_new_coarse(copy, bytes.size, LEAF_TABLE_BYTES, &err);
    if (base && base->depth <= depth) {
        table->base = base;
        return true;
    }
    snapshot_release(base);
    return unpack(table, bytes, depth);
}

bool tree_read(struct reader *in, unsigned depth, struct tree **tree)
{
    struct subtree value = {0};
    *tree = NULL;
    if (!read_encoded(in, 1, &value.bytes))
        return false;
    if (value.bytes.bytes[0] == '\xc0')
        return true;
    /* A table has no more levels than bytes. */
    if (!subtree_is_table(value) || value.bytes.size <= MIN_OF(LEAF_TABLE_BYTES, depth)) {
        *tree = new_leaf(value.bytes);
        return true;
    }
    struct tree *table = tree_new_table();
    if (fill(as_table(table), value.bytes, depth))
        *tree = table;
    else
        tree_free(table);
    return *tree != NULL;
}

/* ---- Writing */

/* A table to write in, which holds what `value` does: a table that has had no writes, or nil. */
static struct tree *open_table(struct subtree value)
{
    if (value.snapshot)
        return copy_of(value);
    struct tree *tree = tree_new_table();
    unpack(as_table(tree), value.bytes, TREE_DEPTH_MAX);
    return tree;
}

/* Returns how many bytes of the base this has written over. */
static size_t swap_child(struct table *table, struct slice key, struct tree **value)
{
    struct subtree packed = subtree_child(base_of(table), key);
    struct tree *new = *value || subtree_is_nil(packed) ? *value : &tree_removed;
    struct tree *old = new ? map_put_text(&table->changes, key.bytes, key.size, new)
                           : map_remove_text(&table->changes, key.bytes, key.size);
    bool was_packed = !old || (as_table(old) && as_table(old)->base == table->base);
    *value = !old ? copy_of(packed) : old == &tree_removed ? NULL : old;
    return was_packed && !subtree_is_nil(packed) ? key.size + packed.bytes.size : 0;
}

/* A snapshot is freed as a whole, so one that is mostly written over is made anew. */
static void count_dead(struct table *topmost, size_t bytes)
{
    topmost->dead_bytes += bytes;
    if (topmost->dead_bytes < MAX_OF(topmost->base->size / 2, DEAD_BYTES_MIN))
        return;
    struct buffer live = {0};
    subtree_write(subtree_of(&topmost->tree), &live);
    clear(topmost);
    fill(topmost, slice_of_buffer(&live), TREE_DEPTH_MAX);
    buffer_free(&live);
}

bool tree_swap(struct tree **root, struct slice path, struct tree **value)
{
    if (!as_table(*root)) {
        struct tree *leaf = *root;
        *root = open_table(subtree_of(leaf));
        tree_free(leaf);
    }
    struct table *table = as_table(*root), *topmost = NULL;
    struct slice key;
    for (;;) {
        if (table->base && table->number == 0)
            topmost = table;
        if (!path_shift(&path, &key) || path.size == 0)
            break;
        struct subtree child = subtree_child(subtree_of(&table->tree), key);
        if (!child.table) {
            if (!subtree_is_nil(child) && !subtree_is_table(child))
                return false;
            child.table = as_table(open_table(child));
            tree_free(map_put_text(&table->changes, key.bytes, key.size, child.table));
        }
        table = child.table;
    }
    size_t dead_bytes = swap_child(table, key, value);
    if (dead_bytes > 0 && topmost)
        count_dead(topmost, dead_bytes);
    return true;
}
