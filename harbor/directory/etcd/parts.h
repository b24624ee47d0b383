/* The etcd store, as its own files see it. On the loop only.
 *
 * A node takes a lease (lease.c), loads the snapshot and the log (load.c), follows the log from
 * there (watch.c) and appends to it (append.c). When the log has outgrown the snapshot, one node
 * replaces both (trim.c). store.c puts these in order, and starts over when the lease is lost.
 *
 * Revisions here are etcd's own. The directory sees them with the manifest's `base` added. */
#ifndef HARBOR_DIRECTORY_ETCD_PARTS_H
#define HARBOR_DIRECTORY_ETCD_PARTS_H
#include "harbor/directory/etcd/client.h"
#include "harbor/directory/etcd/journal.h"
#include "harbor/directory/etcd/layout.h"

/* Enough to sit out an election and a member that goes quiet. */
#define RENEWALS_PER_LEASE 5

struct etcd_lease {
    uint64_t id;
    unsigned attempts; /* leases taken since the store was last ready */
    struct etcd_call call;
    uv_timer_t timer;
    struct etcd_call confirmation;
    uint64_t renewed_ns;    /* when the renewal that is being confirmed was sent */
    int64_t term;           /* of the leader that took it */
    int64_t applied_before; /* the read that confirms it cannot be older */
    /* A renewal counts once the copy has reached `tip`. 0 means that none is waiting for that. */
    uint64_t pending_until_ns;
    int64_t pending_tip;
};

struct etcd_load {
    struct etcd_call call;
    int64_t revision; /* at which everything is read */
    struct manifest manifest;
    struct buffer snapshot;
    json_t *pieces; /* key-value pairs, in order of key */
};

struct etcd_watch {
    struct etcd_call stream;
    bool is_open;
    bool was_requested; /* since the load */
    uint64_t behind_since_ns;
};

struct etcd_append {
    struct etcd_call call;
    uv_timer_t pause;
    struct buffer command, next_command;
    size_t written;   /* bytes of `command` */
    uint64_t pieces;  /* written under this lease */
    int64_t epoch;    /* in which the piece in hand is being written */
    size_t join_rank; /* while the first piece waits for its turn, and otherwise 0 */
    /* Writing the ends of other leases. */
    bool may_lack_ends;
    size_t lacking_ends; /* when they were last counted */
    struct etcd_call end_call;
    uv_timer_t end_timer;
    uint64_t ending;
    int64_t end_epoch;
};

struct etcd_trim {
    struct etcd_call call;
    int64_t unsaved_bytes; /* what the epoch has cost etcd so far */
    struct buffer snapshot;
    size_t written;
    struct manifest manifest; /* the one to come */
    int64_t replaces;         /* the revision of the one before */
    int64_t compact_to;
    struct etcd_call compaction; /* needs no lease, so it goes on through trim_stop() */
};

struct etcd_store {
    struct store store;
    struct store_user *user;
    struct etcd_settings settings;
    struct etcd_client client;
    uint64_t lease_ns;
    bool is_ready, was_ever_ready;
    bool is_stopped;
    uint64_t announced_lease; /* the latest that the directory was given */
    uint64_t complained_ns;
    void (*closed)(void);

    /* What etcd held at `applied`. The manifest's base is 0 while there is no copy. */
    int64_t applied;
    struct journal journal;
    struct manifest manifest;
    int64_t manifest_revision;
    struct map alive; /* a set of leases */
    int64_t epoch;    /* the latest heard of, which may be after `applied` */

    struct etcd_lease lease;
    struct etcd_load load;
    struct etcd_watch watch;
    struct etcd_append append;
    struct etcd_trim trim;
};

/* A key's text, good until the end of the expression. */
#define KEY(store, ...) key_under((store)->settings.location.prefix, __VA_ARGS__).text
#define ALIVE_KEY(store, lease) KEY(store, KEY_ALIVE KEY_HEX, lease)

static inline void store_txn(struct etcd_store *store, struct etcd_call *call, json_t *conditions,
                             json_t *then, json_t *otherwise, etcd_answered *answered)
{
    etcd_call(&store->client, call, "kv/txn", etcd_txn(conditions, then, otherwise), answered);
}

/* ---- store.c */

/* Tells the directory of what has become true: that the store is ready, or its lease renewed. */
void store_review(struct etcd_store *store);
void store_start_over(struct etcd_store *store, const char *cause);
/* Stops for good, because of what is under the prefix. */
void store_fail(struct etcd_store *store, const char *cause);

/* ---- lease.c */

/* Takes a new lease, then calls load_start(), and renews it from then on. */
void lease_start(struct etcd_store *store);
void lease_stop(struct etcd_store *store);
/* Ends in `closed`. */
void lease_revoke(struct etcd_store *store);

/* ---- load.c */

/* Brings the copy up to date, then calls watch_start(). */
void load_start(struct etcd_store *store);
void load_stop(struct etcd_store *store);

/* ---- watch.c */

void watch_start(struct etcd_store *store);
void watch_stop(struct etcd_store *store);
/* Takes in a key-value pair that was written or deleted. False means that the store has stopped
 * or started over. */
bool watch_take(struct etcd_store *store, const json_t *pair, bool is_deleted);
/* The log is known to reach `revision`. Moves a watch that does not get there. */
void watch_expect(struct etcd_store *store, int64_t revision);

/* ---- append.c */

void append_command(struct etcd_store *store, const void *bytes, size_t size);
/* Other nodes may have joined or gone, so that this one's turn is nearer. */
void append_review_join(struct etcd_store *store);
/* Writes the end of each lease that etcd has dropped. True means that the log has them all. */
bool append_ends(struct etcd_store *store);
void append_stop(struct etcd_store *store);

/* ---- trim.c */

void trim_count(struct etcd_store *store, const struct piece *piece);
/* The copy is at the start of `epoch`. */
void trim_epoch_began(struct etcd_store *store, int64_t epoch, bool by_this_node);
void trim_stop(struct etcd_store *store);

#endif
