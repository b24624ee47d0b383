#include "harbor/directory/etcd/parts.h"

#include "node/base/clock.h"

/* A watch that is behind, and has brought nothing for this long, is on a member that is cut off
 * or frozen, or on a connection that has died in silence. */
#define QUIET_NS NS_PER_S

static struct etcd_store *store_of(struct etcd_call *stream)
{
    return CONTAINER_OF(stream, struct etcd_store, watch.stream);
}

static bool take_piece(struct etcd_store *store, const struct buffer *value)
{
    struct piece piece;
    if (!piece_read(&piece, value->bytes, value->size) ||
        !journal_apply(&store->journal, (uint64_t)(store->manifest.base + store->applied),
                       &piece)) {
        store_fail(store, "entries of its log are damaged or missing");
        return false;
    }
    if (!store->is_stopped)
        trim_count(store, &piece);
    return !store->is_stopped;
}

static bool take_alive(struct etcd_store *store, uint64_t lease, bool is_deleted)
{
    if (!is_deleted) {
        map_put(&store->alive, lease, store);
    } else if (lease != store->lease.id) {
        map_remove(&store->alive, lease);
        store->append.may_lack_ends = true;
    } else {
        store_start_over(store, "this node's lease in etcd has run out");
        return false;
    }
    return true;
}

static bool take_manifest(struct etcd_store *store, const json_t *pair)
{
    struct error err;
    if (manifest_read(&store->manifest, pair, &err) < 0) {
        store_fail(store, err.text);
        return false;
    }
    store->manifest_revision = store->applied;
    return true;
}

static bool take_key(struct etcd_store *store, const char *name, const json_t *pair,
                     bool is_deleted)
{
    if (strncmp(name, KEY_ALIVE, strlen(KEY_ALIVE)) == 0)
        return take_alive(store, strtoull(name + strlen(KEY_ALIVE), NULL, 16), is_deleted);
    if (is_deleted)
        return true;
    if (strcmp(name, KEY_MANIFEST) == 0)
        return take_manifest(store, pair);

    bool goes_on = true;
    struct buffer value = {0};
    etcd_bytes(pair, "value", &value);
    if (strncmp(name, KEY_LOG, strlen(KEY_LOG)) == 0)
        goes_on = take_piece(store, &value);
    else if (strcmp(name, KEY_EPOCH) == 0)
        trim_epoch_began(store, store->applied, strtoull(value.bytes, NULL, 16) == store->lease.id);
    buffer_free(&value);
    return goes_on;
}

/* Of the keys that one transaction of ours changes, only the first matters here. */
bool watch_take(struct etcd_store *store, const json_t *pair, bool is_deleted)
{
    int64_t revision = etcd_number(pair, "mod_revision");
    if (revision <= store->applied)
        return true;
    store->applied = revision;
    struct buffer key = {0};
    etcd_bytes(pair, "key", &key);
    size_t skipped = MIN_OF(strlen(store->settings.location.prefix) + 1, key.size);
    bool goes_on = take_key(store, key.bytes + skipped, pair, is_deleted);
    buffer_free(&key);
    return goes_on;
}

static void on_result(struct etcd_call *stream, enum etcd_outcome outcome, const json_t *result)
{
    struct etcd_store *store = store_of(stream);
    if (outcome != ETCD_OK || etcd_number(result, "compact_revision") > 0) {
        watch_stop(store);
        load_start(store);
        return;
    }
    if (json_is_true(json_object_get(result, "canceled"))) {
        const char *reason = json_string_value(json_object_get(result, "cancel_reason"));
        etcd_distrust(stream, reason ? reason : "it cancelled the watch");
        return;
    }
    store->watch.is_open = true;
    store->watch.behind_since_ns = 0;
    const json_t *events = json_object_get(result, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (!watch_take(store, json_object_get(event, "kv"), json_object_get(event, "type")))
            return;
    }
    store_review(store);
}

static json_t *make_request(struct etcd_call *stream)
{
    struct etcd_store *store = store_of(stream);
    /* etcd lets a watch start at the very revision of a compaction, but has dropped that
     * revision's deletions. So a watch that resumes overlaps the last by one. The first does not,
     * since etcd serves a watch of the past only every 100 ms. */
    int64_t start = store->applied + !store->watch.was_requested;
    store->watch.was_requested = true;
    store->watch.behind_since_ns = 0;
    json_t *keys = etcd_span(KEY(store, KEY_ALIVE), KEY(store, KEY_MANIFEST "!"));
    etcd_with(keys, "start_revision", etcd_integer(start));
    /* Or else a watch that is catching up gets a thousand revisions in one reply. */
    return json_pack("{so}", "create_request", etcd_with(keys, "fragment", json_true()));
}

void watch_start(struct etcd_store *store)
{
    store->watch.was_requested = false;
    etcd_stream(&store->client, &store->watch.stream, "watch", make_request, on_result);
}

void watch_stop(struct etcd_store *store)
{
    etcd_cancel(&store->watch.stream);
    store->watch.is_open = false;
}

void watch_expect(struct etcd_store *store, int64_t revision)
{
    struct etcd_watch *watch = &store->watch;
    if (!etcd_is_busy(&watch->stream) || (watch->is_open && store->applied >= revision))
        return;
    uint64_t quiet_ns = QUIET_NS + 2 * store->client.latency_ms * NS_PER_MS;
    if (!watch->behind_since_ns)
        watch->behind_since_ns = clock_now_ns();
    else if (clock_now_ns() - watch->behind_since_ns >= quiet_ns)
        etcd_distrust(&watch->stream, "its watch has gone quiet");
}
