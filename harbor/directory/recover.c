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
    writes_recover(directory, &offer->write);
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
             tree_read(result, TREE_DEPTH_MAX, &found) &&
             !subtree_equals(subtree_of(found), subtree_of(offer->value)))
        log_conflict(offer->directory, offer->path_text.bytes);
    tree_free(found);
    tree_free(offer->value);
    buffer_free(&offer->path_text);
    free(offer);
}

/* One place in the tree, as this node had it and as the mesh has it now. */
struct merge {
    struct directory *directory;
    /* RESTORE when the mesh knows where it has written since, and this node's value is the right
     * one everywhere else. Otherwise CAS, which only fills in what is missing. */
    enum operation operation;
    struct buffer *path;
    uint32_t keys;
    struct subtree own, theirs, rewritten;
};

/* False means that the value is a table, and too large for one write. */
static bool offer_value(const struct merge *merge)
{
    struct buffer body = {0};
    writer_uint64(&body, merge->keys);
    buffer_append(&body, merge->path->bytes, merge->path->size);
    size_t value_at = body.size;
    subtree_write(merge->own, &body);
    if (body.size > STORE_COMMAND_MAX / 2 && subtree_is_table(merge->own)) {
        buffer_free(&body);
        return false;
    }
    struct offer *offer = new_offer(merge->directory, merge->operation, offered);
    struct reader value = reader_of(body.bytes + value_at, body.size - value_at);
    tree_read(&value, TREE_DEPTH_MAX, &offer->value);
    path_describe(slice_of_buffer(merge->path), &offer->path_text);
    if (merge->operation == OPERATION_CAS)
        writer_nil(&body);
    else
        writer_uint64(&body, merge->directory->state->gap_to);
    offer->write.body = body;
    writes_recover(merge->directory, &offer->write);
    return true;
}

static void merge_children(struct merge *merge);

static bool merge_child(void *context, struct slice key, struct subtree own)
{
    const struct merge *parent = context;
    struct merge merge = *parent;
    size_t parent_size = merge.path->size;
    buffer_append(merge.path, key.bytes, key.size);
    merge.keys++;
    merge.own = own;
    merge.theirs = subtree_child(parent->theirs, key);
    merge.rewritten = subtree_child(parent->rewritten, key);
    bool is_written_below = subtree_is_table(merge.rewritten);
    bool is_replaced = !is_written_below && !subtree_is_nil(merge.rewritten);
    bool are_tables = subtree_is_table(merge.theirs) &&
                      (subtree_is_table(own) || (subtree_is_nil(own) && is_written_below));
    if (are_tables && !is_replaced) {
        merge_children(&merge);
    } else if (!(is_replaced && subtree_is_nil(own)) && !subtree_equals(own, merge.theirs)) {
        if (is_replaced) {
            struct buffer text = {0};
            path_describe(slice_of_buffer(merge.path), &text);
            log_conflict(merge.directory, text.bytes);
            buffer_free(&text);
        } else if (!offer_value(&merge)) {
            merge_children(&merge);
        }
    }
    merge.path->size = parent_size;
    return true;
}

static bool merge_if_deleted(void *context, struct slice key, struct subtree theirs)
{
    struct subtree own = subtree_child(((struct merge *)context)->own, key);
    return !subtree_is_nil(own) || merge_child(context, key, own);
}

static void merge_children(struct merge *merge)
{
    subtree_each(merge->own, merge_child, merge);
    if (merge->operation == OPERATION_RESTORE)
        subtree_each(merge->theirs, merge_if_deleted, merge);
}

static void forget_offer(struct write *write, const char *error, struct reader *result)
{
    free(CONTAINER_OF(write, struct offer, write));
}

/* Those with an owner went with its node, which claims them again. */
static void offer_unowned_entries(struct directory *directory, const struct entries *own)
{
    EACH_RECORD (record, own) {
        struct entry_change change = {ENTRY_REPLACE, record->entry};
        struct entry *entry = &change.entry;
        const struct record *theirs =
            entries_find(&directory->state->entries, entry->space, entry->key);
        entry->revision = theirs ? theirs->entry.revision : 0;
        if (entry->owner || entry->revision >= record->entry.revision ||
            slice_equals(entry->space, slice_of(MEMBER_SPACE)))
            continue;
        struct offer *offer = new_offer(directory, OPERATION_ENTRY, forget_offer);
        entry_change_write(&change, &offer->write.body);
        writes_recover(directory, &offer->write);
    }
}

/* If the store has lost writes, and went on before this node was back, they go wherever nothing has
 * been written since: they may have been confirmed. */
void recover_lost(struct directory *directory, const struct state *old)
{
    const struct state *state = directory->state;
    bool is_same_mesh = state->origin == old->origin;
    if (is_same_mesh && (old->revision <= state->gap_from || old->revision >= state->gap_to))
        return;
    const struct tree *rewritten = is_same_mesh ? state->rewritten : NULL;
    struct buffer path = {0};
    merge_children(&(struct merge){
        .directory = directory,
        .operation = rewritten ? OPERATION_RESTORE : OPERATION_CAS,
        .path = &path,
        .own = subtree_of(old->tree),
        .theirs = subtree_of(state->tree),
        .rewritten = subtree_of(rewritten),
    });
    buffer_free(&path);
    offer_unowned_entries(directory, &old->entries);
}
