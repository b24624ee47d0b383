/* Reads the manifest, the snapshot and the log, all at one revision and a page at a time. A copy
 * that is no older than the snapshot is kept, and only gets the pieces that it lacks. */
#include "harbor/directory/etcd/parts.h"

#include <time.h>

/* Most pieces are small. The lesser limit keeps a page of full ones within any gateway's bounds. */
#define PIECES_PER_PAGE 64
#define FULL_PIECES_PER_PAGE 12

enum {
    READ_MANIFEST,
    READ_EPOCH,
    READ_ALIVE
};

static struct etcd_store *store_of(struct etcd_call *call)
{
    return CONTAINER_OF(call, struct etcd_store, load.call);
}

/* Reads the keys of `folder` that follow the pair `last`, or its first ones for NULL. */
static void read_page(struct etcd_store *store, const char *folder, const json_t *last, int limit,
                      etcd_answered *answered)
{
    json_t *range = etcd_folder(folder);
    if (last)
        etcd_start_after(range, last);
    etcd_with(range, "revision", etcd_integer(store->load.revision));
    etcd_with(range, "limit", etcd_integer(limit));
    store->load.call.expected_bytes = (size_t)limit * ETCD_PIECE_BYTES;
    etcd_call(&store->client, &store->load.call, "kv/range", range, answered);
}

static bool has_more(const json_t *page)
{
    return json_is_true(json_object_get(page, "more"));
}

/* NULL when there are none. */
static const json_t *last_of(const json_t *pairs)
{
    return json_array_get(pairs, json_array_size(pairs) - 1);
}

static int by_revision(const void *a, const void *b)
{
    int64_t left = etcd_number(*(json_t *const *)a, "mod_revision");
    int64_t right = etcd_number(*(json_t *const *)b, "mod_revision");
    return (left > right) - (left < right);
}

static void apply_pieces(struct etcd_store *store)
{
    json_t *pieces = store->load.pieces;
    store->load.pieces = NULL;
    size_t count = json_array_size(pieces), taken = 0;
    json_t **order = must_alloc((count + 1) * sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(pieces, i);
    qsort(order, count, sizeof(json_t *), by_revision);
    while (taken < count && watch_take(store, order[taken], false))
        taken++;
    free(order);
    json_decref(pieces);
    if (taken == count) {
        store->applied = store->load.revision;
        watch_start(store);
    }
}

static void on_log_page(struct etcd_call *call, enum etcd_outcome outcome, const json_t *page)
{
    struct etcd_store *store = store_of(call);
    json_t *pieces = store->load.pieces;
    if (outcome == ETCD_NO_REVISION) {
        load_start(store);
        return;
    }
    json_array_extend(pieces, json_object_get(page, "kvs"));
    if (outcome == ETCD_OK && !has_more(page))
        apply_pieces(store);
    else
        read_page(store, KEY(store, KEY_LOG), last_of(pieces),
                  outcome == ETCD_OK ? PIECES_PER_PAGE : FULL_PIECES_PER_PAGE, on_log_page);
}

static void read_log(struct etcd_store *store)
{
    store->manifest = store->load.manifest;
    store->load.pieces = json_array();
    read_page(store, KEY(store, KEY_LOG), NULL, PIECES_PER_PAGE, on_log_page);
}

static void restore(struct etcd_store *store)
{
    struct etcd_load *load = &store->load;
    struct buffer snapshot = load->snapshot;
    load->snapshot = (struct buffer){0};
    struct error err;
    int result = snapshot.size == (size_t)load->manifest.size
                     ? journal_restore(&store->journal, (uint64_t)load->manifest.revision,
                                       snapshot.bytes, snapshot.size, &err)
                     : fail(&err, "parts of its snapshot are missing");
    buffer_free(&snapshot);
    store->applied = load->manifest.epoch;
    store->trim.unsaved_bytes = 0;
    if (result < 0)
        store_fail(store, err.text);
    else if (!store->is_stopped)
        read_log(store);
}

static void read_snapshot(struct etcd_store *store, const json_t *last);

static void on_snapshot_page(struct etcd_call *call, enum etcd_outcome outcome, const json_t *page)
{
    struct etcd_store *store = store_of(call);
    if (outcome != ETCD_OK) {
        load_start(store);
        return;
    }
    const json_t *parts = json_object_get(page, "kvs");
    for (size_t i = 0; i < json_array_size(parts); i++)
        etcd_bytes(json_array_get(parts, i), "value", &store->load.snapshot);
    if (has_more(page))
        read_snapshot(store, last_of(parts));
    else
        restore(store);
}

static void read_snapshot(struct etcd_store *store, const json_t *last)
{
    read_page(store, KEY(store, KEY_SNAPSHOT KEY_HEX "/", store->load.manifest.epoch), last,
              FULL_PIECES_PER_PAGE, on_snapshot_page);
}

static void on_created(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    load_start(store_of(call));
}

static void create_manifest(struct etcd_store *store)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t base = now.tv_sec * 1000000 + now.tv_nsec / 1000;
    struct manifest first = {.base = base, .revision = base};
    store_txn(
        store, &store->load.call, json_pack("[o]", etcd_if_revision(KEY(store, KEY_MANIFEST), 0)),
        json_pack("[o]", manifest_put(store->settings.location.prefix, &first)), NULL, on_created);
}

static void read_alive(struct etcd_store *store, const json_t *range_reply)
{
    map_free(&store->alive);
    store->append.may_lack_ends = true;
    const json_t *pairs = json_object_get(range_reply, "kvs");
    for (size_t i = 0; i < json_array_size(pairs); i++)
        map_put(&store->alive, (uint64_t)etcd_number(json_array_get(pairs, i), "lease"), store);
}

static void on_outline(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = store_of(call);
    struct etcd_load *load = &store->load;
    const json_t *manifest = etcd_first_pair(etcd_range_reply(reply, READ_MANIFEST));
    struct error err;
    if (!manifest) {
        create_manifest(store);
        return;
    }
    if (manifest_read(&load->manifest, manifest, &err) < 0) {
        store_fail(store, err.text);
        return;
    }
    load->revision = etcd_revision(reply);
    store->manifest_revision = etcd_number(manifest, "mod_revision");
    store->epoch =
        etcd_number(etcd_first_pair(etcd_range_reply(reply, READ_EPOCH)), "mod_revision");
    read_alive(store, etcd_range_reply(reply, READ_ALIVE));

    if (store->manifest.base == load->manifest.base && store->applied >= load->manifest.epoch &&
        store->applied <= load->revision)
        read_log(store);
    else if (load->manifest.size == 0)
        restore(store);
    else
        read_snapshot(store, NULL);
}

void load_start(struct etcd_store *store)
{
    load_stop(store);
    json_t *reads = json_pack("[ooo]", etcd_get(etcd_key(KEY(store, KEY_MANIFEST))),
                              etcd_get(etcd_key(KEY(store, KEY_EPOCH))),
                              etcd_get(etcd_folder(KEY(store, KEY_ALIVE))));
    store_txn(store, &store->load.call, NULL, reads, NULL, on_outline);
}

void load_stop(struct etcd_store *store)
{
    etcd_cancel(&store->load.call);
    store->load.call.expected_bytes = 0;
    buffer_free(&store->load.snapshot);
    json_decref(store->load.pieces);
    store->load.pieces = NULL;
}
