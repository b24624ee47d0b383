/* This node's view of the mesh: its members, and the entries of the directory. With `harbor = 0`
 * all of it works too, for this node alone. Any thread.
 *
 * An entry is a key in a space, such as "BANK" in HARBOR_NAMES. One that has an owner goes when
 * that service ends or its node leaves. One that has none stays until the whole mesh has stopped.
 * Reads are of the local copy, and neither wait nor fail. */
#ifndef HARBOR_HARBOR_H
#define HARBOR_HARBOR_H
#include "harbor/directory/entry.h"
#include "node/base/list.h"

#include <stdatomic.h>

/* Global names. An entry's owner is the service that has the name. */
#define HARBOR_NAMES "name"
/* Spaces that begin with a dot are this node's own. This one has the members whose link is not
 * down, by their id in decimal. An entry that goes is shown with the cause as its value. */
#define HARBOR_REACHABLE ".reachable"
/* This one has the key "joined" from the first join on, and "directory" while that is in reach. */
#define HARBOR_STATUS ".status"

struct harbor_member {
    uint32_t id;
    uint64_t incarnation;
    uint64_t revision; /* at which it joined */
    char address[DIRECTORY_ADDRESS_MAX + 1];
};

/* Fills `members` in order of id, this node included, and returns their number. */
size_t harbor_members(struct harbor_member members[static DIRECTORY_NODES]);

/* Until when, on clock_now_ns(), no other node can see this one's entries go. It is 0 while the
 * node is not a member. It changes on the loop, and is one relaxed load to read. */
uint64_t harbor_lease_until_ns(void);
/* The same for the present membership only: once the node is declared down this cell stays 0, and
 * a rejoin makes another. It is never NULL and never freed. */
const _Atomic uint64_t *harbor_lease(void);

/* Whether it is a member whose link is not down, or this node. */
bool harbor_is_reachable(uint32_t node);

/* False for a node that has had no link. */
struct link_stats;
bool harbor_link_stats(uint32_t node, struct link_stats *stats);

/* `visit` runs under a lock, so it must not call back, block or raise. harbor_find() returns
 * false, without a visit, when there is no such entry. harbor_each() keeps no order. */
typedef void harbor_visitor(void *context, const struct entry *entry);
bool harbor_find(struct slice space, struct slice key, harbor_visitor *visit, void *context);
void harbor_each(struct slice space, harbor_visitor *visit, void *context);

/* A number that is different after any change to the space, for caches. */
uint64_t harbor_space_version(struct slice space);

/* Makes, replaces or removes an entry, after this node's earlier changes. It copies `change`.
 * `done` may be NULL. Otherwise it runs once, on the loop: when every member has the change, or
 * when the directory has been out of reach for `node_timeout`. On -1, nothing follows. */
int harbor_change(const struct entry_change *change, entry_done *done, void *context,
                  struct error *err);

struct harbor_watcher {
    /* On the loop, with no lock held, in the directory's order. An entry that `is_gone` is shown
     * as it last was. One that is replaced is only shown as it is now. */
    void (*changed)(struct harbor_watcher *watcher, const struct entry *entry, bool is_gone);
    struct list link; /* the harbor's */
    struct slice space;
};

/* On the loop. Reports the entries that are there, before it returns, and then each change.
 * After that, `changed` may unwatch its own watcher, but no other. */
void harbor_watch(struct harbor_watcher *watcher, struct slice space);
void harbor_unwatch(struct harbor_watcher *watcher);

/* Answers `session` of the service `caller`, with no values, once the entry is there or is not. */
void harbor_await(struct slice space, struct slice key, bool present, uint32_t caller,
                  int32_t session);

#endif
