#include "harbor/directory/tree.h"

#include <inttypes.h>

struct tree *tree_new_table(void)
{
    return must_zalloc(sizeof(struct tree));
}

static struct tree *new_scalar(const char *bytes, size_t size)
{
    struct tree *tree = must_alloc(MAX_OF(sizeof *tree, offsetof(struct tree, bytes) + size));
    tree->size = (uint32_t)size;
    memcpy((char *)tree + offsetof(struct tree, bytes), bytes, size);
    return tree;
}

static struct slice scalar_of(const struct tree *tree)
{
    return (struct slice){(const char *)tree + offsetof(struct tree, bytes), tree->size};
}

void tree_free(struct tree *tree)
{
    if (tree_is_table(tree)) {
        MAP_EACH (child, &tree->children)
            tree_free(child->value);
        map_free(&tree->children);
    }
    free(tree);
}

/* Tables that are used as keys may be encoded alike, and are then told
 * apart by a number behind the encoding. */
static void add_child(struct tree *table, struct buffer *key, struct tree *child)
{
    if (map_get_text(&table->children, key->bytes, key->size))
        writer_uint64(key, table->children.count);
    tree_free(map_put_text(&table->children, key->bytes, key->size, child));
}

static bool read_children(struct reader *in, const struct item *header, unsigned depth,
                          struct tree *table)
{
    struct buffer key = {0};
    bool good = true;
    for (uint32_t i = 0; good && i < header->size; i++) {
        struct slice encoded;
        struct tree *child = NULL;
        key.size = 0;
        if (header->kind == ITEM_ARRAY)
            writer_uint64(&key, (uint64_t)i + 1);
        else if ((good = read_encoded(in, 1, &encoded)))
            buffer_append(&key, encoded.bytes, encoded.size);
        good = good && tree_read(in, depth, &child);
        if (child)
            add_child(table, &key, child);
    }
    buffer_free(&key);
    return good;
}

bool tree_read(struct reader *in, unsigned depth, struct tree **tree)
{
    const char *start = in->at;
    struct item item;
    *tree = NULL;
    if (!reader_next(in, &item))
        return false;
    if (item.kind != ITEM_ARRAY && item.kind != ITEM_MAP) {
        if (item.kind != ITEM_NIL)
            *tree = new_scalar(start, (size_t)(in->at - start));
        return true;
    }
    struct tree *table = tree_new_table();
    if (depth == 0 || !read_children(in, &item, depth - 1, table)) {
        tree_free(table);
        return false;
    }
    *tree = table;
    return true;
}

/* The values in order if the keys are 1 to n, and otherwise NULL. The caller frees the array. */
static const struct tree **sequence_of(const struct tree *table)
{
    uint32_t count = table->children.count, index;
    const struct tree **items = NULL;
    MAP_EACH (child, &table->children) {
        struct reader key = reader_of(child->key->bytes, child->key->size);
        if (!reader_uint32(&key, &index) || index == 0 || index > count ||
            (items && items[index - 1])) {
            free((void *)items);
            return NULL;
        }
        if (!items)
            items = must_zalloc(count * sizeof(const struct tree *));
        items[index - 1] = child->value;
    }
    return items;
}

static void write_table(const struct tree *table, struct buffer *out)
{
    const struct tree **items = sequence_of(table);
    if (items) {
        writer_array(out, table->children.count);
        for (uint32_t i = 0; i < table->children.count; i++)
            tree_write(items[i], out);
        free((void *)items);
        return;
    }
    writer_map(out, table->children.count);
    MAP_EACH (child, &table->children) {
        struct slice stored = {child->key->bytes, child->key->size}, key;
        path_shift(&stored, &key);
        buffer_append(out, key.bytes, key.size);
        tree_write(child->value, out);
    }
}

void tree_write(const struct tree *tree, struct buffer *out)
{
    if (!tree)
        writer_nil(out);
    else if (tree_is_table(tree))
        write_table(tree, out);
    else
        buffer_append(out, scalar_of(tree).bytes, tree->size);
}

static bool is_float_of(const struct item *number, const struct item *integer)
{
    return number->kind == ITEM_FLOAT && integer->kind == ITEM_INTEGER &&
           (long double)number->number == (long double)integer->integer;
}

static bool scalars_equal(struct slice a, struct slice b)
{
    if (slice_equals(a, b))
        return true;
    struct reader in_a = slice_reader(a), in_b = slice_reader(b);
    struct item x, y;
    return reader_next(&in_a, &x) && reader_next(&in_b, &y) &&
           (is_float_of(&x, &y) || is_float_of(&y, &x));
}

bool tree_equals(const struct tree *a, const struct tree *b)
{
    if (!a || !b || tree_is_table(a) != tree_is_table(b))
        return a == b;
    if (!tree_is_table(a))
        return scalars_equal(scalar_of(a), scalar_of(b));
    if (a->children.count != b->children.count)
        return false;
    MAP_EACH (child, &a->children) {
        const struct map_key *key = child->key;
        if (!tree_equals(child->value, map_get_text(&b->children, key->bytes, key->size)))
            return false;
    }
    return true;
}

bool path_shift(struct slice *path, struct slice *key)
{
    struct reader in = slice_reader(*path);
    if (!read_encoded(&in, 1, key))
        return false;
    *path = (struct slice){in.at, reader_left(&in)};
    return true;
}

const struct tree *tree_child(const struct tree *tree, struct slice key)
{
    return tree_is_table(tree) ? map_get_text(&tree->children, key.bytes, key.size) : NULL;
}

const struct tree *tree_find(const struct tree *tree, struct slice path)
{
    struct slice key;
    while (tree && path_shift(&path, &key))
        tree = tree_child(tree, key);
    return tree;
}

bool tree_swap(struct tree *root, struct slice path, struct tree **value)
{
    struct map *children = &root->children;
    struct slice key;
    while (path_shift(&path, &key) && path.size > 0) {
        struct tree *next = map_get_text(children, key.bytes, key.size);
        if (!next)
            map_put_text(children, key.bytes, key.size, next = tree_new_table());
        else if (!tree_is_table(next))
            return false;
        children = &next->children;
    }
    *value = *value ? map_put_text(children, key.bytes, key.size, *value)
                    : map_remove_text(children, key.bytes, key.size);
    return true;
}

void path_describe(struct slice path, struct buffer *text)
{
    struct slice key;
    buffer_printf(text, "%s", "");
    for (const char *dot = ""; path_shift(&path, &key); dot = ".") {
        struct reader in = slice_reader(key);
        struct item item;
        if (!reader_next(&in, &item))
            return;
        if (item.kind == ITEM_STRING)
            buffer_printf(text, "%s%.*s", dot, (int)MIN_OF(item.size, 64), item.bytes);
        else if (item.kind == ITEM_INTEGER)
            buffer_printf(text, "[%" PRId64 "]", item.integer);
        else if (item.kind == ITEM_FLOAT)
            buffer_printf(text, "[%.14g]", item.number);
        else if (item.kind == ITEM_BOOLEAN)
            buffer_printf(text, "[%s]", item.boolean ? "true" : "false");
        else
            buffer_printf(text, "[?]");
    }
}
