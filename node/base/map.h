/* A hash table from integers, or from byte strings, to pointers that are never NULL. One table
 * uses one kind of key. It copies string keys and does not own its values. All zero is an empty
 * table. It has no lock, and shrinks as it empties. */
#ifndef NODE_BASE_MAP_H
#define NODE_BASE_MAP_H
#include "node/base/base.h"

struct map_key {
    size_t size;
    char bytes[]; /* terminated */
};

struct map_entry {
    uint64_t id; /* the integer key, or the hash of `key` */
    struct map_key *key;
    void *value;
};

struct map {
    struct map_entry *entries;
    uint32_t capacity, count;
};

/* `put` returns the value that it replaced and `remove` the one that it removed, or NULL. */
void *map_get(const struct map *map, uint64_t id);
void *map_put(struct map *map, uint64_t id, void *value);
void *map_remove(struct map *map, uint64_t id);

void *map_get_text(const struct map *map, const void *key, size_t size);
void *map_put_text(struct map *map, const void *key, size_t size, void *value);
void *map_remove_text(struct map *map, const void *key, size_t size);

/* The entry after `entry`, or the first for NULL. The table must not change during a walk. */
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);

#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))

/* Leaves it empty and usable. */
void map_free(struct map *map);

#endif
