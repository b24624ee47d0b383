#include "harbor/directory/entries.h"

#include "node/service/handle.h"

static struct slice place(char **at, struct slice slice)
{
    struct slice placed = {*at, slice.size};
    if (slice.size > 0)
        memcpy(*at, slice.bytes, slice.size);
    (*at)[slice.size] = '\0';
    *at += slice.size + 1;
    return placed;
}

struct record *record_new(const struct entry *entry, bool reclaim)
{
    size_t size = entry->space.size + entry->key.size + entry->value.size + 3;
    struct record *record = must_alloc(sizeof *record + size);
    char *at = (char *)(record + 1);
    *record = (struct record){.entry = *entry, .reclaim = reclaim};
    record->entry.space = place(&at, entry->space);
    record->entry.key = place(&at, entry->key);
    record->entry.value = place(&at, entry->value);
    list_init(&record->link);
    return record;
}

static void report(struct list *news, const struct record *record, bool is_gone)
{
    if (!news)
        return;
    struct record *copy = record_new(&record->entry, record->reclaim);
    copy->is_gone = is_gone;
    list_append(news, &copy->link);
}

const struct space *entries_space(const struct entries *entries, struct slice space)
{
    return map_get_text(&entries->spaces, space.bytes, space.size);
}

struct record *entries_find(const struct entries *entries, struct slice space, struct slice key)
{
    const struct space *found = entries_space(entries, space);
    return found ? map_get_text(&found->records, key.bytes, key.size) : NULL;
}

static void disown(struct entries *entries, struct record *record)
{
    list_remove(&record->link);
    if (list_is_empty(map_get(&entries->owners, record->entry.owner)))
        free(map_remove(&entries->owners, record->entry.owner));
    free(record);
}

void entries_put(struct entries *entries, const struct entry *entry, bool reclaim,
                 struct list *news)
{
    struct record *record = record_new(entry, reclaim);
    entry = &record->entry;
    struct space *space = map_get_text(&entries->spaces, entry->space.bytes, entry->space.size);
    if (!space) {
        space = must_zalloc(sizeof *space);
        map_put_text(&entries->spaces, entry->space.bytes, entry->space.size, space);
    }
    space->version = ++entries->version;
    struct record *old = map_put_text(&space->records, entry->key.bytes, entry->key.size, record);
    if (old)
        disown(entries, old);

    struct list *owned = map_get(&entries->owners, entry->owner);
    if (!owned) {
        list_init(owned = must_alloc(sizeof *owned));
        map_put(&entries->owners, entry->owner, owned);
    }
    list_append(owned, &record->link);
    report(news, record, false);
}

void entries_remove(struct entries *entries, struct record *record, struct list *news)
{
    const struct entry *entry = &record->entry;
    struct space *space = map_get_text(&entries->spaces, entry->space.bytes, entry->space.size);
    space->version = ++entries->version;
    map_remove_text(&space->records, entry->key.bytes, entry->key.size);
    if (space->records.count == 0) {
        map_free(&space->records);
        free(map_remove_text(&entries->spaces, entry->space.bytes, entry->space.size));
    }
    report(news, record, true);
    disown(entries, record);
}

void entries_remove_owner(struct entries *entries, uint32_t owner, struct list *news)
{
    for (struct list *owned; (owned = map_get(&entries->owners, owner));)
        entries_remove(entries, CONTAINER_OF(owned->next, struct record, link), news);
}

static int compare_handles(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

void entries_remove_node(struct entries *entries, uint32_t node, struct list *news)
{
    uint32_t *owners = must_alloc((entries->owners.count + 1) * sizeof *owners);
    size_t count = 0;
    MAP_EACH (owner, &entries->owners)
        if (owner->id != 0 && handle_node((uint32_t)owner->id) == node)
            owners[count++] = (uint32_t)owner->id;
    /* So that watchers on all nodes see the same order of owners. */
    qsort(owners, count, sizeof *owners, compare_handles);
    for (size_t i = 0; i < count; i++)
        entries_remove_owner(entries, owners[i], news);
    free(owners);
}

static const struct entry *counterpart(const struct entries *entries, const struct entry *entry)
{
    const struct record *record = entries_find(entries, entry->space, entry->key);
    return record ? &record->entry : NULL;
}

void entries_compare(const struct entries *before, const struct entries *after, struct list *news)
{
    EACH_RECORD (record, before) {
        const struct entry *now = counterpart(after, &record->entry);
        if (!now || now->owner != record->entry.owner)
            report(news, record, true);
    }
    EACH_RECORD (record, after) {
        const struct entry *old = counterpart(before, &record->entry);
        if (!old || old->revision != record->entry.revision || old->owner != record->entry.owner)
            report(news, record, false);
    }
}

void entry_write(const struct entry *entry, struct buffer *out)
{
    write_slice(out, entry->space);
    write_slice(out, entry->key);
    write_slice(out, entry->value);
    writer_uint64(out, entry->owner);
    writer_uint64(out, entry->revision);
}

bool entry_read(struct reader *in, struct entry *entry)
{
    return read_slice(in, &entry->space) && read_slice(in, &entry->key) &&
           read_slice(in, &entry->value) && reader_uint32(in, &entry->owner) &&
           reader_uint64(in, &entry->revision);
}

void entries_write(const struct entries *entries, struct buffer *out)
{
    uint64_t count = 0;
    MAP_EACH (space, &entries->spaces)
        count += ((const struct space *)space->value)->records.count;
    writer_uint64(out, count);
    EACH_RECORD (record, entries) {
        entry_write(&record->entry, out);
        writer_boolean(out, record->reclaim);
    }
}

bool entries_read(struct entries *entries, struct reader *in)
{
    uint64_t count;
    if (!reader_uint64(in, &count))
        return false;
    for (; count > 0; count--) {
        struct entry entry;
        bool reclaim;
        if (!entry_read(in, &entry) || !read_boolean(in, &reclaim))
            return false;
        entries_put(entries, &entry, reclaim, NULL);
    }
    return true;
}

void entries_free(struct entries *entries)
{
    MAP_EACH (item, &entries->spaces) {
        struct space *space = item->value;
        MAP_EACH (record, &space->records)
            free(record->value);
        map_free(&space->records);
        free(space);
    }
    MAP_EACH (owner, &entries->owners)
        free(owner->value);
    map_free(&entries->spaces);
    map_free(&entries->owners);
}
