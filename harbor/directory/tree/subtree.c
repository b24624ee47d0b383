#include "harbor/directory/tree/parts.h"

/* ---- Looking */

struct subtree subtree_of(const struct tree *tree)
{
    struct table *table = as_table(tree);
    if (!table)
        return (struct subtree){
            .bytes = {tree ? (const char *)(tree + 1) : NULL, tree ? tree->size : 0}};
    struct subtree value = base_of(table);
    value.table = table;
    return value;
}

static bool read_header(struct reader *in, struct item *header)
{
    return reader_next(in, header) && (header->kind == ITEM_ARRAY || header->kind == ITEM_MAP);
}

bool subtree_is_table(struct subtree value)
{
    struct reader in = slice_reader(value.bytes);
    struct item header;
    return value.table || read_header(&in, &header);
}

static struct subtree read_unindexed(struct reader *in)
{
    struct subtree value = {0};
    if (read_encoded(in, 1, &value.bytes) && value.bytes.bytes[0] == '\xc0')
        value.bytes.size = 0;
    return value;
}

static struct subtree entry_of(struct subtree value, uint32_t entry)
{
    struct snapshot *snapshot = value.snapshot;
    uint32_t word = snapshot_value(snapshot, &snapshot->tables[value.number], entry);
    if (word & SNAPSHOT_TABLE_BIT)
        return in_snapshot(snapshot, word & ~SNAPSHOT_TABLE_BIT);
    return read_unindexed(
        &(struct reader){snapshot->bytes + word, snapshot->bytes + snapshot->size});
}

static struct slice position_key(uint32_t entry, char space[static WRITER_HEADER_MAX])
{
    struct buffer key = {space, 0, WRITER_HEADER_MAX};
    writer_uint64(&key, (uint64_t)entry + 1);
    return slice_of_buffer(&key);
}

/* Visits what the bytes hold, whatever has been written since. */
static bool each_packed(struct subtree value, subtree_visitor *visit, void *context)
{
    struct reader in = slice_reader(value.bytes);
    struct item header;
    if (!read_header(&in, &header))
        return true;
    char space[WRITER_HEADER_MAX];
    for (uint32_t i = 0; i < header.size; i++) {
        struct slice key;
        if (header.kind == ITEM_MAP)
            read_encoded(&in, 1, &key);
        else
            key = position_key(i, space);
        struct subtree child = value.snapshot ? entry_of(value, i) : read_unindexed(&in);
        if (value.snapshot)
            in.at += MAX_OF(child.bytes.size, 1);
        if (!subtree_is_nil(child) && !visit(context, key, child))
            return false;
    }
    return true;
}

struct search {
    struct slice key;
    struct subtree found;
};

static bool pass_unless_wanted(void *context, struct slice key, struct subtree child)
{
    struct search *search = context;
    if (!slice_equals(key, search->key))
        return true;
    search->found = child;
    return false;
}

static struct subtree packed_child(struct subtree value, struct slice key)
{
    if (!value.snapshot) {
        struct search search = {key};
        each_packed(value, pass_unless_wanted, &search);
        return search.found;
    }
    struct reader in = slice_reader(key);
    struct item item;
    uint32_t entry =
        reader_next(&in, &item)
            ? snapshot_find(value.snapshot, &value.snapshot->tables[value.number], &item)
            : SNAPSHOT_NONE;
    return entry == SNAPSHOT_NONE ? (struct subtree){0} : entry_of(value, entry);
}

static struct tree *change_of(const struct table *table, struct slice key)
{
    return table ? map_get_text(&table->changes, key.bytes, key.size) : NULL;
}

struct subtree subtree_child(struct subtree value, struct slice key)
{
    const struct tree *change = change_of(value.table, key);
    return change ? subtree_of(change) : packed_child(value, key);
}

struct subtree subtree_find(struct subtree value, struct slice path)
{
    for (struct slice key; !subtree_is_nil(value) && path_shift(&path, &key);)
        value = subtree_child(value, key);
    return value;
}

struct walk {
    const struct table *table;
    subtree_visitor *visit;
    void *context;
};

static bool visit_unless_changed(void *context, struct slice key, struct subtree child)
{
    const struct walk *walk = context;
    return change_of(walk->table, key) || walk->visit(walk->context, key, child);
}

bool subtree_each(struct subtree value, subtree_visitor *visit, void *context)
{
    if (!each_packed(value, visit_unless_changed, &(struct walk){value.table, visit, context}))
        return false;
    if (!value.table)
        return true;
    MAP_EACH (change, &value.table->changes) {
        struct slice stored = {change->key->bytes, change->key->size}, key;
        if (change->value != &tree_removed && path_shift(&stored, &key) &&
            !visit(context, key, subtree_of(change->value)))
            return false;
    }
    return true;
}

struct census {
    uint32_t count;
    uint64_t highest; /* of the keys, or UINT64_MAX if one is no position */
};

static bool count_key(void *context, struct slice key, struct subtree child)
{
    struct census *census = context;
    struct reader in = slice_reader(key);
    uint64_t position;
    bool is_position = reader_uint64(&in, &position) && position > 0;
    census->highest = is_position ? MAX_OF(census->highest, position) : UINT64_MAX;
    census->count++;
    return true;
}

static struct census census_of(struct subtree table)
{
    struct census census = {0};
    subtree_each(table, count_key, &census);
    return census;
}

/* ---- Copying out */

static bool write_pair(void *out, struct slice key, struct subtree child)
{
    buffer_append(out, key.bytes, key.size);
    subtree_write(child, out);
    return true;
}

static void write_changed(struct subtree table, struct buffer *out)
{
    struct census census = census_of(table);
    if (census.highest != census.count) {
        writer_map(out, census.count);
        subtree_each(table, write_pair, out);
        return;
    }
    writer_array(out, census.count);
    char space[WRITER_HEADER_MAX];
    for (uint32_t i = 0; i < census.count; i++)
        subtree_write(subtree_child(table, position_key(i, space)), out);
}

void subtree_write(struct subtree value, struct buffer *out)
{
    if (subtree_is_nil(value))
        writer_nil(out);
    else if (value.table && (!value.snapshot || value.table->changes.count > 0))
        write_changed(value, out);
    else
        buffer_append(out, value.bytes.bytes, value.bytes.size);
}

/* ---- Comparing */

static bool is_float_of(const struct item *number, const struct item *integer)
{
    return number->kind == ITEM_FLOAT && integer->kind == ITEM_INTEGER &&
           (long double)number->number == (long double)integer->integer;
}

static bool is_also_in(void *other, struct slice key, struct subtree child)
{
    return subtree_equals(child, subtree_child(*(struct subtree *)other, key));
}

bool subtree_equals(struct subtree a, struct subtree b)
{
    if (!a.table && !b.table && slice_equals(a.bytes, b.bytes))
        return true;
    if (subtree_is_table(a) && subtree_is_table(b))
        return subtree_each(a, is_also_in, &b) && census_of(a).count == census_of(b).count;
    struct reader in_a = slice_reader(a.bytes), in_b = slice_reader(b.bytes);
    struct item x, y;
    return reader_next(&in_a, &x) && reader_next(&in_b, &y) &&
           (is_float_of(&x, &y) || is_float_of(&y, &x));
}
