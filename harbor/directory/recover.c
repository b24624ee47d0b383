/* A node that was declared down comes back with what the directory has dropped or never had. */
#include "harbor/directory/internal.h"

/* A patient write that remembers what it is about. */
struct offer {
    struct write write;
    struct directory *directory;
    struct record *record;   /* an entry, */
    struct tree *value;      /* or a value */
    struct buffer path_text; /* and its place */
};

static struct offer *new_offer(struct directory *directory, enum operation operation,
                               void (*done)(struct write *, const char *, struct reader *))
{
    struct offer *offer = must_zalloc(sizeof *offer);
    offer->write = (struct write){.operation = operation, .patient = true, .done = done};
    offer->directory = directory;
    return offer;
}

static void reclaimed(struct write *write, const char *error, struct reader *result)
{
    struct offer *offer = CONTAINER_OF(write, struct offer, write);
    struct directory *directory = offer->directory;
    const struct entry *entry = &offer->record->entry;
    struct entry_outcome outcome = entry_outcome_read(error, result);
    if (!error && !outcome.done) {
        directory_log(directory->host, LOG_LEVEL_WARNING,
                      "lost the %s %s of :%08x to :%08x while this node was declared down",
                      entry->space.bytes, entry->key.bytes, entry->owner, outcome.entry.owner);
        directory->events->entry_lost(directory->context, entry);
    }
    free(offer->record);
    free(offer);
}

void recover_entry(struct directory *directory, const struct record *record)
{
    struct offer *offer = new_offer(directory, OPERATION_ENTRY, reclaimed);
    offer->record = record_new(&record->entry, true);
    entry_change_write(&(struct entry_change){ENTRY_CLAIM, record->entry, true},
                       &offer->write.body);
    directory_write(directory, &offer->write);
}

static void log_conflict(struct directory *directory, const char *path_text)
{
    directory_log(directory->host, LOG_LEVEL_WARNING,
                  "datacenter conflict at %s: the mesh went on without this node, and its "
                  "value there replaces the one that this node had",
                  path_text);
}

/* Another latecomer may have offered the same value first. */
static void offered(struct write *write, const char *error, struct reader *result)
{
    struct offer *offer = CONTAINER_OF(write, struct offer, write);
    struct tree *found = NULL;
    uint32_t status;
    if (error)
        directory_log(offer->directory->host, LOG_LEVEL_WARNING,
                      "datacenter value at %s was not restored: %s", offer->path_text.bytes, error);
    else if (reader_uint32(result, &status) && status != TREE_WRITTEN &&
             tree_read(result, TREE_DEPTH_MAX, &found) && !tree_equals(found, offer->value))
        log_conflict(offer->directory, offer->path_text.bytes);
    tree_free(found);
    tree_free(offer->value);
    buffer_free(&offer->path_text);
    free(offer);
}

static void merge(struct directory *directory, struct buffer *path, uint32_t keys,
                  const struct tree *own, const struct tree *theirs);

static void merge_children(struct directory *directory, struct buffer *path, uint32_t keys,
                           const struct tree *own, const struct tree *theirs)
{
    size_t size = path->size;
    MAP_EACH (child, &own->children) {
        struct slice stored = {child->key->bytes, child->key->size}, key;
        path_shift(&stored, &key);
        buffer_append(path, key.bytes, key.size);
        merge(directory, path, keys + 1, child->value, tree_child(theirs, key));
        path->size = size;
    }
}

static void merge(struct directory *directory, struct buffer *path, uint32_t keys,
                  const struct tree *own, const struct tree *theirs)
{
    if (tree_is_table(own) && tree_is_table(theirs)) {
        merge_children(directory, path, keys, own, theirs);
        return;
    }
    if (tree_equals(own, theirs))
        return;
    struct offer *offer = new_offer(directory, OPERATION_CAS, offered);
    struct buffer *body = &offer->write.body;
    path_describe(slice_of_buffer(path), &offer->path_text);
    writer_uint64(body, keys);
    buffer_append(body, path->bytes, path->size);
    size_t value_at = body->size;
    tree_write(own, body);
    if (body->size > STORE_COMMAND_MAX / 2 && tree_is_table(own)) {
        buffer_free(body);
        buffer_free(&offer->path_text);
        free(offer);
        merge_children(directory, path, keys, own, NULL);
        return;
    }
    struct reader value = reader_of(body->bytes + value_at, body->size - value_at);
    tree_read(&value, TREE_DEPTH_MAX, &offer->value);
    writer_nil(body);
    directory_write(directory, &offer->write);
}

/* The store has lost writes, and went on before this node was back. They had been
 * confirmed, so they go wherever nothing has been written since. */
void recover_tree(struct directory *directory, const struct tree *own)
{
    struct buffer path = {0};
    merge_children(directory, &path, 0, own, directory->state->tree);
    buffer_free(&path);
}
