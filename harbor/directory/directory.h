/* A node's part in the directory: it follows a store's log with a copy of its own, joins, writes,
 * and knows when the copy may be read. Everything runs on the loop unless it says otherwise.
 *
 * Why a read of the local copy is never stale:
 * - A write is done only when every member has said that it has it, or is a member no more.
 * - A node reads only while it is a member in its own copy and, by its own clock, holds the lease
 *   whose expiry would remove it.
 * - A node that has heard from a peer reads only once its copy is as new as the peer's was. */
#ifndef HARBOR_DIRECTORY_DIRECTORY_H
#define HARBOR_DIRECTORY_DIRECTORY_H
#include "harbor/directory/host.h"
#include "harbor/directory/state.h"
#include "harbor/directory/store.h"

#include <pthread.h>
#include <stdatomic.h>

/* An operation on its way through the log. Its owner fills in the first part, and may free the
 * write from when `done` begins. */
struct write {
    enum operation operation;
    struct buffer body; /* the directory frees it */
    bool confirm;       /* it is done only when every member has it */
    bool patient;       /* it waits for the directory however long that takes */
    /* Exactly once, perhaps inside directory_write(). `error` is NULL if it is in the log. */
    void (*done)(struct write *write, const char *error, struct reader *result);

    struct list link;
    uint64_t since_ns, serial, revision;
    uint32_t position; /* in its command */
    struct buffer result;
};

/* `context` is the directory's. */
struct directory_events {
    /* The node has become a member. `handle_base` is 0 for each time but the first. */
    void (*joined)(void *context, uint32_t id, uint32_t handle_base);
    /* `is_reclaimed` marks an entry that went with this node's membership, and is being claimed
     * again. If that fails, `entry_lost` follows. */
    void (*entry_changed)(void *context, const struct entry *entry, bool is_gone,
                          bool is_reclaimed);
    void (*entry_lost)(void *context, const struct entry *entry);
    /* Under the write lock. An empty path means that the whole tree was replaced. */
    void (*tree_changed)(void *context, struct slice path, struct subtree before,
                         struct subtree after);
    /* Under the write lock, so before anyone has read the copy at this revision. */
    void (*advancing)(void *context, uint64_t revision);
    /* The revision, the lease or the store's reach may have changed. */
    void (*progressed)(void *context);
    void (*failed)(void *context, const char *cause);
};

struct directory {
    /* Any thread may read `state` under this lock, and the loop may without it. */
    pthread_rwlock_t lock;
    struct state *state;
    /* Any thread. */
    _Atomic uint64_t lease_until_ns; /* 0 while this node is no member */
    _Atomic bool is_behind;          /* a peer has seen more */

    /* The rest is the directory's own. */
    struct directory_host *host;
    const struct directory_events *events;
    void *context;
    struct store_user user;
    struct state_observer observer;
    struct reminder reminder;
    bool is_pumping;

    struct store *store;
    uint64_t lease, renewed_until_ns;
    uint64_t in_reach_since_ns; /* it has been ready, and the lease unbroken */
    bool is_ready;
    struct error away; /* why it is not */
    uint64_t peer_revisions[DIRECTORY_NODES];
    uint64_t wanted_revision;   /* the highest of those */
    uint64_t borrowed_revision; /* of the latest copy that came from a peer */
    uint64_t borrow_at_ns;

    /* join.c */
    struct join join;
    bool is_member, has_joined, is_leaving, is_probing, is_surveyed, has_met_stranger;
    uint32_t next_seat, doubted_seat; /* of the search for a survivor */
    uint64_t surveyed_revision, probed_incarnation;
    uint64_t join_at_ns, rival_since_ns, doubt_until_ns, reserve_at_ns;
    uint32_t last_counter;

    /* writes.c */
    struct list queued, sent, applied;
    struct list recoveries; /* only during a change to the copy */
    struct buffer command;  /* the one in hand, or empty */
    uint64_t serial, applied_serial;
    uint64_t progress_ns; /* when a command of ours last got into the log */
    uint64_t confirmed[DIRECTORY_NODES];
    bool is_indirect[DIRECTORY_NODES]; /* its confirmations come through the log only */
    uint64_t asked_ns, expire_at_ns;
};

/* It is empty and out of reach until directory_start(). The store is one that was opened for
 * `directory->user`. `join` gives the id, the address, `durable` and `handle_counter`. */
void directory_init(struct directory *directory, struct directory_host *host,
                    const struct directory_events *events, void *context);
void directory_start(struct directory *directory, struct store *store, const struct join *join);
/* For the simulation. Writes that are not done fail. */
void directory_free(struct directory *directory);

/* Any thread. Whether `state` is known to be up to date, for one who locks it after asking. */
static inline bool directory_is_current(struct directory *directory, uint64_t now_ns)
{
    return now_ns < atomic_load(&directory->lease_until_ns) && !atomic_load(&directory->is_behind);
}

/* Writes take effect in the order in which they were made. */
void directory_write(struct directory *directory, struct write *write);
/* The same, when another directory_write() is about to follow, with which it shares a command. */
void directory_queue(struct directory *directory, struct write *write);
/* A patient write with no one to tell. It takes over `body`. */
void directory_post(struct directory *directory, enum operation operation, struct buffer body);

/* The body and the result of OPERATION_ENTRY. The outcome points into the result. */
void entry_change_write(const struct entry_change *change, struct buffer *body);
struct entry_outcome entry_outcome_read(const char *error, struct reader *result);

/* Gives up the membership for good, after the writes so far. `is_member` turns false. */
void directory_leave(struct directory *directory);

/* From the links. A link has gone up or down, or its node has left; a peer has seen a revision;
 * a peer's host.tell() has sent these bytes. */
void directory_link_changed(struct directory *directory, uint32_t node);
void directory_peer_at(struct directory *directory, uint32_t node, uint64_t revision);
void directory_told(struct directory *directory, uint32_t node, const void *bytes, size_t size);

#endif
