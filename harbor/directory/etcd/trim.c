/* Keeps etcd's size in proportion to the directory's. The node whose command makes the log
 * outgrow the snapshot begins a new epoch, saves its copy when it reaches that point, writes it,
 * and then swaps it for the older snapshot and log in one transaction. Nothing waits for this: if
 * the node dies midway, the next epoch's snapshot clears up after it. */
#include "harbor/directory/etcd/parts.h"

#include "node/log/log.h"

/* What etcd spends on a piece beside its bytes: two keys, a tombstone, and a joiner's time. */
#define PIECE_OVERHEAD_BYTES 1024
#define MIN_EPOCH_BYTES ((int64_t)1 << 20)
/* The least history that is kept, for nodes that are loading and for etcd's other users. */
#define HISTORY_BYTES ((int64_t)8 << 20)

static struct etcd_store *store_of(struct etcd_call *call)
{
    return CONTAINER_OF(call, struct etcd_store, trim.call);
}

/* Whatever became of the request, the watch tells all that matters. */
static void ignore_reply(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
}

static void on_compacted(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    if (outcome == ETCD_FORBIDDEN)
        log_warning(NULL, "etcd does not let this user compact its history, which will fill its "
                          "quota: run etcd with --auto-compaction-retention, and set "
                          "directory_compact = false");
}

static void on_swapped(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = store_of(call);
    store->trim.compaction.is_optional = true;
    if (store->trim.compact_to > 0 && store->settings.compact)
        etcd_call(&store->client, &store->trim.compaction, "kv/compaction",
                  json_pack("{so}", "revision", etcd_integer(store->trim.compact_to)),
                  on_compacted);
}

static json_t *delete_before(struct etcd_store *store, const char *folder, int64_t epoch)
{
    return etcd_delete(
        etcd_span(KEY(store, "%s", folder), KEY(store, "%s" KEY_HEX, folder, epoch)));
}

static void on_part_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply);

static void write_part_or_swap(struct etcd_store *store)
{
    struct etcd_trim *trim = &store->trim;
    int64_t epoch = trim->manifest.epoch;
    json_t *unless_overtaken =
        json_pack("[o]", etcd_if_revision(KEY(store, KEY_MANIFEST), trim->replaces));
    size_t size = MIN_OF(trim->snapshot.size - trim->written, ETCD_PIECE_BYTES);
    if (size > 0) {
        json_t *put = etcd_put(KEY(store, KEY_SNAPSHOT KEY_HEX "/" KEY_HEX, epoch,
                                   (uint64_t)(trim->written / ETCD_PIECE_BYTES)),
                               trim->snapshot.bytes + trim->written, size, 0);
        trim->written += size;
        store_txn(store, &trim->call, unless_overtaken, json_pack("[o]", put), NULL,
                  on_part_written);
        return;
    }
    buffer_free(&trim->snapshot);
    json_t *swap =
        json_pack("[ooo]", manifest_put(store->settings.location.prefix, &trim->manifest),
                  delete_before(store, KEY_LOG, epoch), delete_before(store, KEY_SNAPSHOT, epoch));
    store_txn(store, &trim->call, unless_overtaken, swap, NULL, on_swapped);
}

static void on_part_written(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    if (etcd_succeeded(reply))
        write_part_or_swap(store_of(call));
    else
        trim_stop(store_of(call));
}

static void start_snapshot(struct etcd_store *store, int64_t epoch)
{
    struct etcd_trim *trim = &store->trim;
    trim_stop(store);
    trim->replaces = store->manifest_revision;
    struct manifest *next = &trim->manifest;
    *next = store->manifest;
    next->revision = (int64_t)journal_save(&store->journal, &trim->snapshot);
    next->epoch = epoch;
    next->size = (int64_t)trim->snapshot.size;
    next->history += trim->unsaved_bytes + next->size;
    trim->compact_to = next->history >= HISTORY_BYTES ? next->mark : 0;
    if (next->history >= HISTORY_BYTES) {
        next->mark = epoch;
        next->history = 0;
    }
    write_part_or_swap(store);
}

void trim_epoch_began(struct etcd_store *store, int64_t epoch, bool by_this_node)
{
    store->epoch = MAX_OF(store->epoch, epoch);
    if (by_this_node)
        start_snapshot(store, epoch);
    store->trim.unsaved_bytes = 0;
}

void trim_count(struct etcd_store *store, const struct piece *piece)
{
    struct etcd_trim *trim = &store->trim;
    trim->unsaved_bytes += (int64_t)piece->size + PIECE_OVERHEAD_BYTES;
    if (trim->unsaved_bytes < MAX_OF(store->manifest.size, MIN_EPOCH_BYTES) || !piece->is_last ||
        piece->lease != store->lease.id || etcd_is_busy(&trim->call) ||
        store->epoch > store->applied || !store->watch.is_open)
        return;
    char *lease = must_format(KEY_HEX, store->lease.id);
    store_txn(store, &trim->call,
              json_pack("[oo]", etcd_if_revision(KEY(store, KEY_EPOCH), store->epoch),
                        etcd_if_revision(KEY(store, KEY_MANIFEST), store->manifest_revision)),
              json_pack("[o]", etcd_put(KEY(store, KEY_EPOCH), lease, strlen(lease), 0)), NULL,
              ignore_reply);
    free(lease);
}

void trim_stop(struct etcd_store *store)
{
    etcd_cancel(&store->trim.call);
    buffer_free(&store->trim.snapshot);
    store->trim.written = 0;
}
