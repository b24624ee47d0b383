#include "harbor/directory/etcd/parts.h"

#include "node/base/clock.h"
#include "node/sched/loop.h"

#define MIN_PATIENCE_MS 500
#define MAX_PATIENCE_MS 1000

static void go_away(struct etcd_store *store, const char *cause)
{
    store->is_ready = false;
    store->user->away(store->user, cause);
}

static void stop_parts(struct etcd_store *store)
{
    lease_stop(store);
    load_stop(store);
    watch_stop(store);
    append_stop(store);
    trim_stop(store);
}

void store_review(struct etcd_store *store)
{
    if (!store->watch.is_open)
        return;
    append_review_join(store);
    /* The directory has to see earlier nodes go before it sees this one come. */
    bool has_all_ends = append_ends(store);
    struct etcd_lease *lease = &store->lease;
    if (!lease->pending_until_ns || store->applied < lease->pending_tip)
        return;
    if (!store->is_ready && has_all_ends && !etcd_is_busy(&store->append.call)) {
        store->is_ready = store->was_ever_ready = true;
        store->announced_lease = lease->id;
        lease->attempts = 0;
        store->user->ready(store->user, lease->id);
    }
    if (store->announced_lease == lease->id && !store->is_stopped) {
        uint64_t until_ns = lease->pending_until_ns;
        lease->pending_until_ns = 0;
        store->user->renewed(store->user, until_ns);
    }
}

void store_start_over(struct etcd_store *store, const char *cause)
{
    stop_parts(store);
    lease_start(store);
    go_away(store, cause);
}

void store_fail(struct etcd_store *store, const char *cause)
{
    struct error err;
    fail(&err, "cannot use the directory under %s in etcd: %s", store->settings.location.prefix,
         cause);
    stop_parts(store);
    store->is_stopped = true;
    store->user->failed(store->user, err.text);
}

static void on_out_of_reach(struct etcd_client *client, const char *cause, bool is_refusal)
{
    struct etcd_store *store = CONTAINER_OF(client, struct etcd_store, client);
    if (store->is_stopped)
        return;
    if (is_refusal && !store->was_ever_ready) {
        store_fail(store, cause);
    } else if (store->is_ready || clock_now_ns() - store->complained_ns >= store->lease_ns) {
        store->complained_ns = clock_now_ns();
        /* Only a renewal from now on shows that etcd is back. */
        store->lease.pending_until_ns = 0;
        go_away(store, cause);
    }
}

static void submit(struct store *interface, const void *bytes, size_t size)
{
    struct etcd_store *store = CONTAINER_OF(interface, struct etcd_store, store);
    if (store->is_ready && !store->is_stopped)
        append_command(store, bytes, size);
}

static void close_store(struct store *interface, void (*closed)(void))
{
    struct etcd_store *store = CONTAINER_OF(interface, struct etcd_store, store);
    stop_parts(store);
    store->is_stopped = true;
    store->closed = closed;
    lease_revoke(store);
}

struct store *etcd_store_open(struct store_user *user, const char *url, uint64_t lease_ns,
                              struct error *err)
{
    struct etcd_store *store = must_zalloc(sizeof *store);
    if (etcd_settings_load(&store->settings, url, err) < 0) {
        free(store);
        return NULL;
    }
    store->store = (struct store){.submit = submit, .close = close_store};
    store->user = store->journal.user = user;
    store->lease_ns = lease_ns;
    uint64_t patience_ms = lease_ns / RENEWALS_PER_LEASE / NS_PER_MS;
    etcd_client_init(&store->client, &store->settings,
                     MIN_OF(MAX_OF(patience_ms, MIN_PATIENCE_MS), MAX_PATIENCE_MS));
    store->client.out_of_reach = on_out_of_reach;
    uv_timer_init(loop_uv(), &store->lease.timer);
    uv_timer_init(loop_uv(), &store->append.pause);
    uv_timer_init(loop_uv(), &store->append.end_timer);
    lease_start(store);
    return &store->store;
}
