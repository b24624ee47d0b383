#include "node/shared/snapshot.h"

#include "node/base/buffer.h"
#include "node/codec/format.h"

#include <math.h>

enum {
    /* Up to this many pairs are compared one by one, which is quicker than hashing the key. */
    MOST_UNHASHED = 8
};

static _Atomic size_t total_bytes;

/* A power of two, at most two thirds used. A slot holds an entry's number plus one. */
static uint32_t index_slots(uint32_t pairs)
{
    return pairs <= MOST_UNHASHED ? 0 : UINT32_C(2) << (31 - __builtin_clz(pairs + pairs / 2));
}

static uint32_t *index_of(const struct snapshot *snapshot, const struct snapshot_table *table)
{
    return snapshot->words + table->words + table->positions + 2 * (size_t)table->pairs;
}

/* Keyed, because a frozen value's keys can come from clients. */
static uint32_t hash_of(const struct snapshot *snapshot, const struct item *key)
{
    uint64_t hash;
    if (key->kind == ITEM_STRING || key->kind == ITEM_EXTENSION) {
        crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key->bytes, key->size,
                         snapshot->hash_key);
        return (uint32_t)hash;
    }
    memcpy(&hash, snapshot->hash_key, sizeof hash);
    hash ^= key->kind == ITEM_BOOLEAN ? key->boolean : key->natural;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U;
    return (uint32_t)(((hash ^ hash >> 29) * 0x9e3779b97f4a7c15U) >> 32);
}

static bool is_same_key(const struct snapshot *snapshot, uint32_t word, const struct item *wanted)
{
    struct item key = snapshot_scalar(snapshot, word);
    if (key.kind != wanted->kind)
        return false;
    if (key.kind == ITEM_STRING || key.kind == ITEM_EXTENSION)
        return key.size == wanted->size && memcmp(key.bytes, wanted->bytes, key.size) == 0;
    return key.kind == ITEM_BOOLEAN ? key.boolean == wanted->boolean
                                    : key.natural == wanted->natural;
}

/* For an entry among the pairs. Nearly every key is a short string, whose tag has its size. */
static ALWAYS_INLINE bool has_key(const struct snapshot *snapshot,
                                  const struct snapshot_table *table, uint32_t entry,
                                  const struct item *wanted)
{
    uint32_t word = snapshot_key_word(snapshot, table, entry);
    const char *packed = snapshot->bytes + word;
    uint32_t size = (uint8_t)*packed - 0xa0U;
    if (size >= 32)
        return is_same_key(snapshot, word, wanted);
    return wanted->kind == ITEM_STRING && wanted->size == size &&
           memcmp(packed + 1, wanted->bytes, size) == 0;
}

/* The slot of the hash index that has this key, or the free one where it belongs. */
static uint32_t *probe(const struct snapshot *snapshot, const struct snapshot_table *table,
                       const struct item *key)
{
    uint32_t *slots = index_of(snapshot, table), mask = index_slots(table->pairs) - 1;
    uint32_t at = hash_of(snapshot, key) & mask;
    while (slots[at] != 0 && !has_key(snapshot, table, slots[at] - 1, key))
        at = (at + 1) & mask;
    return &slots[at];
}

uint32_t snapshot_find(const struct snapshot *snapshot, const struct snapshot_table *table,
                       const struct item *key)
{
    if (snapshot_is_position(table, key))
        return (uint32_t)key->natural - 1;
    if (table->pairs > MOST_UNHASHED) {
        uint32_t slot = *probe(snapshot, table, key);
        return slot > 0 ? slot - 1 : SNAPSHOT_NONE;
    }
    for (uint32_t entry = table->positions; entry < snapshot_entries(table); entry++) {
        if (has_key(snapshot, table, entry, key))
            return entry;
    }
    return SNAPSHOT_NONE;
}

uint32_t snapshot_find_likely(const struct snapshot *snapshot, const struct snapshot_table *table,
                              const struct item *key, uint32_t likely)
{
    if (likely - table->positions < table->pairs && has_key(snapshot, table, likely, key))
        return likely;
    return snapshot_find(snapshot, table, key);
}

uint32_t snapshot_counterpart(const struct snapshot *from, uint32_t table,
                              const struct snapshot *to)
{
    if (table == 0)
        return to->table_count > 0 ? 0 : SNAPSHOT_NONE;
    const struct snapshot_table *child = &from->tables[table];
    uint32_t parent = snapshot_counterpart(from, child->parent, to);
    if (parent == SNAPSHOT_NONE)
        return SNAPSHOT_NONE;
    struct item key = snapshot_key(from, &from->tables[child->parent], child->entry);
    uint32_t entry = snapshot_find(to, &to->tables[parent], &key);
    uint32_t word = entry == SNAPSHOT_NONE ? 0 : snapshot_value(to, &to->tables[parent], entry);
    return word & SNAPSHOT_TABLE_BIT ? word & ~SNAPSHOT_TABLE_BIT : SNAPSHOT_NONE;
}

/* ---- Building the index */

struct builder {
    struct snapshot *snapshot;
    struct reader reader;
    struct buffer tables, words; /* the snapshot points into both, and is kept up as they move */
    size_t unclaimed;            /* as in unpack.c */
    size_t small_bytes;
    bool has_hash_key;
    struct error *err;
};

static int malformed(struct builder *builder)
{
    return fail(builder->err, "the data is not a packed value");
}

static uint32_t offset_of(const struct builder *builder)
{
    return (uint32_t)(builder->reader.at - builder->snapshot->bytes);
}

static bool is_table(const struct item *item)
{
    return item->kind == ITEM_ARRAY || item->kind == ITEM_MAP;
}

static int read_item(struct builder *builder, struct item *item)
{
    if (!reader_next(&builder->reader, item))
        return malformed(builder);
    if (item->kind == ITEM_EXTENSION && item->extension == EXTENSION_FUNCTION)
        builder->snapshot->has_function = true;
    else if (item->kind == ITEM_EXTENSION)
        builder->snapshot->has_pointer = true;
    return 0;
}

/* Only keys that a Lua table could have, so that `next` finds each again. */
static int read_key(struct builder *builder)
{
    struct item key = {0};
    if (read_item(builder, &key) != 0)
        return -1;
    if (is_table(&key) || (key.kind == ITEM_EXTENSION && key.extension == EXTENSION_FUNCTION))
        return fail(builder->err,
                    "a table or function is used as a key, and no reader could name it");
    bool is_float = key.kind == ITEM_FLOAT;
    bool is_whole =
        is_float && floor(key.number) == key.number && key.number >= -0x1p63 && key.number < 0x1p63;
    if (key.kind == ITEM_NIL || key.kind == ITEM_UNSIGNED || is_whole ||
        (is_float && isnan(key.number)))
        return malformed(builder);
    return 0;
}

/* False when an earlier entry has the key. */
static bool index_key(const struct snapshot *snapshot, const struct snapshot_table *table,
                      uint32_t entry, const struct item *key)
{
    if (table->pairs <= MOST_UNHASHED || snapshot_is_position(table, key))
        return snapshot_find(snapshot, table, key) == entry;
    uint32_t *slot = probe(snapshot, table, key);
    if (*slot != 0)
        return false;
    *slot = entry + 1;
    return true;
}

/* Hashes the keys of a table whose entries are all there, and finds its length. */
static int finish_table(struct builder *builder, struct snapshot_table *table)
{
    struct snapshot *snapshot = builder->snapshot;
    if (table->pairs > MOST_UNHASHED && !builder->has_hash_key) {
        randombytes_buf(snapshot->hash_key, sizeof snapshot->hash_key);
        builder->has_hash_key = true;
    }
    for (uint32_t entry = table->positions; entry < snapshot_entries(table); entry++) {
        struct item key = snapshot_key(snapshot, table, entry);
        if (!index_key(snapshot, table, entry, &key))
            return fail(builder->err, "a table has the same key twice");
    }
    table->end = offset_of(builder);
    for (table->length = table->positions;; table->length++) {
        struct item key = {.kind = ITEM_INTEGER, .integer = (int64_t)table->length + 1};
        if (snapshot_find(snapshot, table, &key) == SNAPSHOT_NONE)
            return 0;
    }
}

/* Makes room for the table whose header was just read. */
static int begin_table(struct builder *builder, const struct item *header,
                       struct snapshot_table *table)
{
    size_t claimed = header->kind == ITEM_MAP ? (size_t)header->size * 2 : header->size;
    if (claimed > builder->unclaimed)
        return malformed(builder);
    builder->unclaimed -= claimed;
    table->positions = header->kind == ITEM_MAP
                           ? codec_count_positions(builder->reader, header->size)
                           : header->size;
    table->pairs = header->size - table->positions;
    table->words = (uint32_t)(builder->words.size / sizeof(uint32_t));
    size_t size =
        sizeof(uint32_t) * (header->size + (size_t)table->pairs + index_slots(table->pairs));
    memset(buffer_reserve(&builder->words, size), 0, size);
    builder->words.size += size;
    buffer_append(&builder->tables, table, sizeof *table);
    builder->snapshot->words = (uint32_t *)builder->words.bytes;
    builder->snapshot->tables = (struct snapshot_table *)builder->tables.bytes;
    return 0;
}

/* Steps over the table at `start`, if it is small. A table has no more levels than bytes. */
static bool skip_if_small(struct builder *builder, uint32_t start, uint32_t depth)
{
    struct snapshot *snapshot = builder->snapshot;
    struct reader small =
        reader_of(snapshot->bytes + start, MIN_OF(builder->small_bytes, snapshot->size - start));
    if (depth == 1 || builder->small_bytes == 0 || !reader_skip(&small, 1))
        return false;
    builder->reader.at = small.at;
    snapshot->depth = MAX_OF(snapshot->depth, depth + offset_of(builder) - start);
    return true;
}

/* Reads the value of `entry` in `parent`, and gives its word. */
static int read_value(struct builder *builder, uint32_t parent, uint32_t entry, uint32_t depth,
                      uint32_t *word)
{
    struct snapshot *snapshot = builder->snapshot;
    struct snapshot_table table = {.start = offset_of(builder), .parent = parent, .entry = entry};
    struct item item = {0};
    *word = table.start;
    if (read_item(builder, &item) != 0)
        return -1;
    if (!is_table(&item) || skip_if_small(builder, table.start, depth))
        return 0;
    if (depth > CODEC_MAX_DEPTH)
        return malformed(builder);
    snapshot->depth = MAX_OF(snapshot->depth, depth);
    uint32_t number = snapshot->table_count++;
    *word = number | SNAPSHOT_TABLE_BIT;
    if (begin_table(builder, &item, &table) != 0)
        return -1;
    for (uint32_t i = 0, at = table.words; i < item.size; i++) {
        if (i >= table.positions)
            snapshot->words[at++] = offset_of(builder);
        uint32_t value;
        if ((item.kind == ITEM_MAP && read_key(builder) != 0) ||
            read_value(builder, number, i, depth + 1, &value) != 0)
            return -1;
        snapshot->words[at++] = value;
    }
    return finish_table(builder, &snapshot->tables[number]);
}

static int read_root(struct builder *builder)
{
    uint32_t root;
    if (read_value(builder, SNAPSHOT_NONE, 0, 1, &root) != 0)
        return -1;
    bool is_whole = reader_left(&builder->reader) == 0;
    if (!is_whole || (root == 0 && snapshot_scalar(builder->snapshot, 0).kind != ITEM_STRING))
        return malformed(builder);
    return 0;
}

static void *trimmed(struct buffer *buffer)
{
    return must_realloc(buffer->bytes, MAX_OF(buffer->size, 1));
}

struct snapshot *snapshot_new(char *bytes, size_t size, struct error *err)
{
    return snapshot_new_coarse(bytes, size, 0, err);
}

struct snapshot *snapshot_new_coarse(char *bytes, size_t size, size_t small_bytes,
                                     struct error *err)
{
    static _Atomic uint64_t last_serial;
    struct snapshot *snapshot = must_zalloc(sizeof *snapshot);
    snapshot->bytes = bytes;
    snapshot->size = (uint32_t)size;
    snapshot->serial = ++last_serial;
    atomic_init(&snapshot->references, 1);

    struct builder builder = {snapshot, reader_of(bytes, size), .unclaimed = size,
                              .small_bytes = small_bytes, .err = err};
    int result = size > SNAPSHOT_MAX_BYTES ? fail(err, "it packs to %zu bytes, over 1 GiB", size)
                                           : read_root(&builder);
    snapshot->tables = trimmed(&builder.tables);
    snapshot->words = trimmed(&builder.words);
    snapshot->memory = sizeof *snapshot + size + builder.tables.size + builder.words.size;
    total_bytes += snapshot->memory;
    if (result == 0)
        return snapshot;
    snapshot_release(snapshot);
    return NULL;
}

void snapshot_release(struct snapshot *snapshot)
{
    /* Orders every holder's reads before the last one's free(). */
    if (!snapshot || atomic_fetch_sub_explicit(&snapshot->references, 1, memory_order_acq_rel) > 1)
        return;
    total_bytes -= snapshot->memory;
    free(snapshot->bytes);
    free(snapshot->tables);
    free(snapshot->words);
    free(snapshot);
}

size_t snapshot_total_bytes(void)
{
    return total_bytes;
}
