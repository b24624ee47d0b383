/* A renewal is two requests. The first restarts the lease. The second is a read that a quorum
 * confirms, which shows that the first was not taken by a leader that had already been replaced,
 * and tells how far the log goes. */
#include "harbor/directory/etcd/parts.h"

#include "node/base/clock.h"

#include <unistd.h>

#define MAX_SPREAD_LEASES 4

static void renew(uv_timer_t *timer);

static struct etcd_store *store_of(struct etcd_call *call)
{
    return CONTAINER_OF(call, struct etcd_store, lease.call);
}

static json_t *naming_lease(const struct etcd_store *store)
{
    return json_pack("{so}", "ID", etcd_integer((int64_t)store->lease.id));
}

static int64_t term_of(const json_t *reply)
{
    return etcd_number(json_object_get(reply, "header"), "raft_term");
}

static void on_confirmed(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = CONTAINER_OF(call, struct etcd_store, lease.confirmation);
    struct etcd_lease *lease = &store->lease;
    if (!etcd_succeeded(reply)) {
        store_start_over(store, "etcd no longer has this node's key");
        return;
    }
    if (etcd_revision(reply) < lease->applied_before) {
        store->manifest.base = 0;
        store_start_over(store, "etcd has gone back to an earlier revision");
        return;
    }
    if (term_of(reply) != lease->term) {
        if (!etcd_is_busy(&lease->call))
            uv_timer_start(&lease->timer, renew, 0, 0);
        return;
    }
    int64_t tip = etcd_number(etcd_first_pair(etcd_range_reply(reply, 0)), "mod_revision");
    /* A copy that is catching up keeps the nearer goal. */
    if (!lease->pending_until_ns || store->applied >= lease->pending_tip) {
        lease->pending_until_ns = lease->renewed_ns + store->lease_ns;
        lease->pending_tip = tip;
    }
    watch_expect(store, tip);
    store_review(store);
}

static void on_renewed(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = store_of(call);
    struct etcd_lease *lease = &store->lease;
    if (etcd_number(reply, "TTL") <= 0) {
        store_start_over(store, "this node's lease in etcd has run out");
        return;
    }
    uint64_t spent_ns = clock_now_ns() - call->sent_ns;
    uint64_t interval_ns = store->lease_ns / RENEWALS_PER_LEASE;
    uv_timer_start(&lease->timer, renew, (interval_ns - MIN_OF(spent_ns, interval_ns)) / NS_PER_MS,
                   0);
    /* A slow read does not hold up the next renewal, or a busy etcd would drop every lease. */
    if (etcd_is_busy(&lease->confirmation))
        return;
    /* Timed from the sending, because etcd restarted the lease at some moment after that. */
    lease->renewed_ns = call->sent_ns;
    lease->term = term_of(reply);
    lease->applied_before = store->manifest.base && store->watch.is_open ? store->applied : 0;
    store_txn(store, &lease->confirmation,
              json_pack("[o]", etcd_if_lease(ALIVE_KEY(store, lease->id), (int64_t)lease->id)),
              json_pack("[o]", etcd_get(etcd_key(KEY(store, KEY_TIP)))), NULL, on_confirmed);
}

static void renew(uv_timer_t *timer)
{
    struct etcd_store *store = CONTAINER_OF(timer, struct etcd_store, lease.timer);
    etcd_call(&store->client, &store->lease.call, "lease/keepalive", naming_lease(store),
              on_renewed);
}

static void on_announced(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = store_of(call);
    if (outcome == ETCD_NO_LEASE) {
        lease_start(store);
        return;
    }
    renew(&store->lease.timer);
    load_start(store);
}

static void on_granted(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    struct etcd_store *store = store_of(call);
    /* For whoever looks at the keys. */
    char host[HOST_CAPACITY] = "";
    gethostname(host, sizeof host - 1);
    char *who = must_format("process %d on %s", (int)getpid(), host);
    json_t *put =
        etcd_put(ALIVE_KEY(store, store->lease.id), who, strlen(who), (int64_t)store->lease.id);
    store_txn(store, call, NULL, json_pack("[o]", put), NULL, on_announced);
    free(who);
}

static void grant(uv_timer_t *timer)
{
    struct etcd_store *store = CONTAINER_OF(timer, struct etcd_store, lease.timer);
    json_t *seconds = etcd_integer((int64_t)((store->lease_ns + NS_PER_S - 1) / NS_PER_S));
    etcd_call(&store->client, &store->lease.call, "lease/grant",
              etcd_with(naming_lease(store), "TTL", seconds), on_granted);
}

void lease_start(struct etcd_store *store)
{
    struct etcd_lease *lease = &store->lease;
    /* With an id of our choosing, a grant that is sent twice makes one lease. */
    uint64_t random = 0;
    uv_random(NULL, NULL, &random, sizeof random, 0, NULL);
    lease->id = random >> 1 | 1;
    /* Leases that run out before they are of use mean that etcd is swamped, as when a large mesh
     * starts all at once. Nodes then spread their attempts. */
    uint64_t spread_ms = MIN_OF(lease->attempts, MAX_SPREAD_LEASES) * store->lease_ns / NS_PER_MS;
    lease->attempts++;
    uv_timer_start(&lease->timer, grant, random % (spread_ms + 1), 0);
}

void lease_stop(struct etcd_store *store)
{
    etcd_cancel(&store->lease.call);
    etcd_cancel(&store->lease.confirmation);
    uv_timer_stop(&store->lease.timer);
    store->lease.pending_until_ns = 0;
}

static void on_revoked(struct etcd_call *call, enum etcd_outcome outcome, const json_t *reply)
{
    store_of(call)->closed();
}

void lease_revoke(struct etcd_store *store)
{
    etcd_call(&store->client, &store->lease.call, "lease/revoke", naming_lease(store), on_revoked);
}
