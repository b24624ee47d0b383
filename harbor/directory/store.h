/* Where the directory is kept. A store is one ordered log of commands, which it does not read,
 * and a lease for each node. Every node applies the same commands in the same order to its own
 * copy (state.h), so what a command means is decided once, above the stores.
 *
 * All of it runs on the loop. A store may call its user from inside `submit`, and its user may
 * call `submit` from inside any event. */
#ifndef HARBOR_DIRECTORY_STORE_H
#define HARBOR_DIRECTORY_STORE_H
#include "node/base/buffer.h"

/* No command is larger. */
#define STORE_COMMAND_MAX ((size_t)65 << 20)

/* What a store tells the directory. Bytes stay the store's.
 *
 * Revisions rise with each `deliver` and `expired`, and need not be dense. A lease is any number
 * but 0 that no other lease has had. */
struct store_user {
    /* Replaces the copy with what `save` made at `revision`; no bytes mean an empty directory. It
     * is the first event, and comes again whenever the log cannot go on from the copy. */
    int (*restore)(struct store_user *user, uint64_t revision, const void *bytes, size_t size,
                   struct error *err);
    /* Appends the copy as it is, unless `snapshot` is NULL, and returns its revision. */
    uint64_t (*save)(struct store_user *user, struct buffer *snapshot);

    /* The next entry of the log: a command, submitted under `lease`. */
    void (*deliver)(struct store_user *user, uint64_t revision, uint64_t lease, const void *bytes,
                    size_t size);
    /* The next entry of the log: `lease` has ended, and no command of it follows. Each lease that
     * has a command in the log gets this in the end, also when no node was there to see it end. */
    void (*expired)(struct store_user *user, uint64_t revision, uint64_t lease);

    /* Commands can be submitted, under `lease`. With the same lease as before, this says that the
     * command in hand may have been dropped: the user submits it again, and a command that gets
     * into the log twice has no effect the second time. A new lease says that the old one is
     * lost; a store that loses its lease takes another by itself. */
    void (*ready)(struct store_user *user, uint64_t lease);
    /* Nothing is submitted from now until `ready`. `cause` is for the log and for the errors of
     * writes, and reads as "the master at 10.0.0.1:2013 refuses connections". */
    void (*away)(struct store_user *user, const char *cause);
    /* No node sees the current lease expire before `until_ns`, on this node's clock_now_ns(). */
    void (*renewed)(struct store_user *user, uint64_t until_ns);
    /* The command in hand is not in the log and never will be, as when the disk is full. */
    void (*refused)(struct store_user *user, const char *cause);
    /* The store cannot work, and waiting will not help. The node exits with `cause`. */
    void (*failed)(struct store_user *user, const char *cause);
};

struct store {
    /* Copies the command. A node has one in hand at a time: the next follows its `deliver`, or a
     * `restore` that includes it, or `refused`, or `ready`. */
    void (*submit)(struct store *store, const void *bytes, size_t size);
    /* Gives up the lease, so that the other nodes see this one go at once, and then calls
     * `closed`. No event follows that. The process may exit without waiting for it. */
    void (*close)(struct store *store, void (*closed)(void));
    /* Optional. The host of the node that has `lease` refuses connections to it. */
    void (*suspect)(struct store *store, uint64_t lease);
    /* While the store is away, the user may move on to a newer copy from another member. */
    bool allows_borrowing;
    /* The lease of a node that has each entry before any other does, and so confirms none; or 0. */
    uint64_t first_reader;
    /* How long it keeps a silent node's lease, if another node's setting decides that; or 0. */
    uint64_t silence_ns;
};

/* Starts a store that lasts as long as the process, and makes no event before it returns.
 * Leases last for `lease_ns`. NULL means a bad setting, which `err` names. */
struct store *etcd_store_open(struct store_user *user, const char *url, uint64_t lease_ns,
                              struct error *err);

#endif
