/* One packed value with an index, so that any field can be read where it lies, and any subtree be
 * packed by copying its bytes. It never changes and is counted, so any thread that holds a
 * reference may read it. Knows nothing of Lua states.
 *
 * Its tables are numbered from 0, which is the root. A table's entries are its positions (the keys
 * 1, 2, 3...) and then its pairs, in the order of the bytes. An entry's value may be nil. */
#ifndef NODE_SHARED_SNAPSHOT_H
#define NODE_SHARED_SNAPSHOT_H
#include "node/codec/reader.h"

#include <sodium.h>
#include <stdatomic.h>

#define SNAPSHOT_NONE UINT32_MAX
#define SNAPSHOT_MAX_BYTES (UINT32_C(1) << 30)
/* A word with this bit is a table's number. Any other is the offset of a scalar in the bytes. */
#define SNAPSHOT_TABLE_BIT (UINT32_C(1) << 31)

struct snapshot_table {
    uint32_t start, end;       /* its bytes */
    uint32_t parent, entry;    /* where it is a value */
    uint32_t positions, pairs; /* how many of each */
    uint32_t length;           /* what `#` gives */
    uint32_t words; /* where its own begin: positions, keys with values, then a hash index */
};

struct snapshot {
    char *bytes;
    struct snapshot_table *tables;
    uint32_t *words;
    uint32_t size, table_count, depth;
    bool has_pointer, has_function;
    bool is_own;   /* this process packed it, so its functions may be loaded; its maker sets this */
    size_t memory; /* bytes and index together */
    uint64_t serial; /* higher in each new one */
    unsigned char hash_key[crypto_shorthash_KEYBYTES];
    char apart[CACHE_LINE]; /* so that counting does not slow readers down */
    _Atomic size_t references;
};

/* Takes over `bytes`, a block from malloc, whatever the result. They may be anyone's, and must be
 * one table or string. The caller holds the one reference; NULL means that `err` is set. */
struct snapshot *snapshot_new(char *bytes, size_t size, struct error *err);

/* Quicker, for readers that can search a table's bytes themselves. Below the root, a table of up to
 * `small_bytes` gets no number, and its word is its offset. `depth` is then only an upper bound. */
struct snapshot *snapshot_new_coarse(char *bytes, size_t size, size_t small_bytes,
                                     struct error *err);

static inline struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
    atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    return snapshot;
}

/* Does nothing for NULL. */
void snapshot_release(struct snapshot *snapshot);

/* The memory of all snapshots that exist. */
size_t snapshot_total_bytes(void);

/* The bytes of a table, or of the whole for a string, which has no tables. */
static inline struct reader snapshot_bytes(const struct snapshot *snapshot, uint32_t table)
{
    if (snapshot->table_count == 0)
        return reader_of(snapshot->bytes, snapshot->size);
    const struct snapshot_table *found = &snapshot->tables[table];
    return reader_of(snapshot->bytes + found->start, found->end - found->start);
}

static ALWAYS_INLINE struct item snapshot_scalar(const struct snapshot *snapshot, uint32_t word)
{
    struct reader reader = {snapshot->bytes + word, snapshot->bytes + snapshot->size};
    struct item item = {0};
    reader_next(&reader, &item);
    return item;
}

static inline uint32_t snapshot_entries(const struct snapshot_table *table)
{
    return table->positions + table->pairs;
}

static inline bool snapshot_is_position(const struct snapshot_table *table, const struct item *key)
{
    return key->kind == ITEM_INTEGER && key->natural - 1 < table->positions;
}

/* For an entry among the pairs. */
static inline uint32_t snapshot_key_word(const struct snapshot *snapshot,
                                         const struct snapshot_table *table, uint32_t entry)
{
    return snapshot->words[table->words + 2 * entry - table->positions];
}

static inline struct item snapshot_key(const struct snapshot *snapshot,
                                       const struct snapshot_table *table, uint32_t entry)
{
    if (entry < table->positions)
        return (struct item){.kind = ITEM_INTEGER, .integer = (int64_t)entry + 1};
    return snapshot_scalar(snapshot, snapshot_key_word(snapshot, table, entry));
}

/* The word for an entry's value. */
static inline uint32_t snapshot_value(const struct snapshot *snapshot,
                                      const struct snapshot_table *table, uint32_t entry)
{
    uint32_t at = entry < table->positions ? entry : 2 * entry - table->positions + 1;
    return snapshot->words[table->words + at];
}

static inline bool snapshot_is_nil(const struct snapshot *snapshot, uint32_t word)
{
    return !(word & SNAPSHOT_TABLE_BIT) && snapshot->bytes[word] == '\xc0';
}

/* The entry with this key, or SNAPSHOT_NONE. */
uint32_t snapshot_find(const struct snapshot *snapshot, const struct snapshot_table *table,
                       const struct item *key);

/* The same, and quicker when it is the `likely` entry, which may be any number. */
uint32_t snapshot_find_likely(const struct snapshot *snapshot, const struct snapshot_table *table,
                              const struct item *key, uint32_t likely);

/* The table in `to` that has the path which `table` has in `from`, or SNAPSHOT_NONE. */
uint32_t snapshot_counterpart(const struct snapshot *from, uint32_t table,
                              const struct snapshot *to);

#endif
