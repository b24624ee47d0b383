/* Linear probing. Removal shifts later entries back, so there are no tombstones. */
#include "node/base/map.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>

enum {
    SMALLEST_CAPACITY = 8
};

/* Keys can come from clients, so their hash is keyed. */
static unsigned char hash_key[crypto_shorthash_KEYBYTES];

static void choose_hash_key(void)
{
    randombytes_buf(hash_key, sizeof hash_key);
}

static uint64_t hash_text(const void *key, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_hash_key);
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, key, size, hash_key);
    return hash;
}

static uint32_t home_of(const struct map *map, uint64_t id)
{
    return (uint32_t)(((id ^ id >> 29) * 0x9e3779b97f4a7c15U) >> 32) & (map->capacity - 1);
}

/* The entry with this key, or the free one where it belongs. */
static inline struct map_entry *probe(const struct map *map, uint64_t id, const void *key,
                                      size_t size)
{
    for (uint32_t at = home_of(map, id);; at = (at + 1) & (map->capacity - 1)) {
        struct map_entry *entry = &map->entries[at];
        if (!entry->value)
            return entry;
        if (entry->id == id &&
            (!key || (entry->key->size == size && memcmp(entry->key->bytes, key, size) == 0)))
            return entry;
    }
}

static void resize(struct map *map, uint32_t capacity)
{
    struct map resized = {must_zalloc(capacity * sizeof *map->entries), capacity, map->count};
    MAP_EACH (entry, map) {
        uint32_t at = home_of(&resized, entry->id);
        while (resized.entries[at].value)
            at = (at + 1) & (capacity - 1);
        resized.entries[at] = *entry;
    }
    free(map->entries);
    *map = resized;
}

static inline void *put(struct map *map, uint64_t id, const void *key, size_t size, void *value)
{
    assert(value);
    if (map->count >= map->capacity / 2)
        resize(map, MAX_OF(map->capacity * 2, SMALLEST_CAPACITY));
    struct map_entry *entry = probe(map, id, key, size);
    void *replaced = entry->value;
    entry->value = value;
    if (replaced)
        return replaced;
    map->count++;
    entry->id = id;
    if (key) {
        entry->key = must_zalloc(sizeof *entry->key + size + 1);
        entry->key->size = size;
        memcpy(entry->key->bytes, key, size);
    }
    return NULL;
}

static inline void *take(struct map *map, uint64_t id, const void *key, size_t size)
{
    if (map->count == 0)
        return NULL;
    struct map_entry *entry = probe(map, id, key, size);
    void *value = entry->value;
    if (!value)
        return NULL;
    free(entry->key);
    uint32_t mask = map->capacity - 1, hole = (uint32_t)(entry - map->entries);
    for (uint32_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, map->entries[at].id)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct map_entry){0};
    map->count--;
    /* Small tables stay, so that one which fills and empties in turns does not keep moving. */
    if (map->capacity > 1024 && map->count < map->capacity / 16)
        resize(map, map->capacity / 4);
    return value;
}

void *map_get(const struct map *map, uint64_t id)
{
    return map->count ? probe(map, id, NULL, 0)->value : NULL;
}

void *map_put(struct map *map, uint64_t id, void *value)
{
    return put(map, id, NULL, 0, value);
}

void *map_remove(struct map *map, uint64_t id)
{
    return take(map, id, NULL, 0);
}

void *map_get_text(const struct map *map, const void *key, size_t size)
{
    return map->count ? probe(map, hash_text(key, size), key, size)->value : NULL;
}

void *map_put_text(struct map *map, const void *key, size_t size, void *value)
{
    return put(map, hash_text(key, size), key, size, value);
}

void *map_remove_text(struct map *map, const void *key, size_t size)
{
    return take(map, hash_text(key, size), key, size);
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
    for (size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0; at < map->capacity; at++) {
        if (map->entries[at].value)
            return &map->entries[at];
    }
    return NULL;
}

void map_free(struct map *map)
{
    MAP_EACH (entry, map)
        free(entry->key);
    free(map->entries);
    *map = (struct map){0};
}
