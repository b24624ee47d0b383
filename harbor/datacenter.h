/* The datacenter as services use it. Paths and values are msgpack, as in directory/tree/tree.h. Any
 * thread, unless it says otherwise. */
#ifndef HARBOR_DATACENTER_H
#define HARBOR_DATACENTER_H
#include "harbor/directory/command.h"
#include "harbor/directory/tree/tree.h"
#include "node/base/list.h"

/* The most that one write may have. Each node's loop is busy for as long as it takes them in. */
#define DATACENTER_VALUES_MAX (1 << 24)
#define DATACENTER_WRITE_MAX ((size_t)64 << 20)

/* Whether the local copy is known to be up to date. */
bool datacenter_is_current(void);
/* Answers `session` of the service `caller`, with no values, when that may have become so. It
 * fails the session instead after `node_timeout`. */
void datacenter_await_current(uint32_t caller, int32_t session);

/* Appends the value at `path` in the local copy. */
void datacenter_peek(struct slice path, struct buffer *value);

/* `arguments` are the keys, the value and, with OPERATION_CAS, the expected value. The session is
 * answered with a tree_status and the value that was there, or failed. */
void datacenter_write(enum operation operation, uint32_t keys, struct slice arguments,
                      uint32_t caller, int32_t session);

/* The value at `path` has become `value`. */
struct tree_change {
    struct slice path;
    struct subtree value;
    struct packed_change *packed; /* the datacenter's */
};

/* A message for the caller to free, with the value and then the keys. All share one copy. */
struct message *tree_change_share(struct tree_change *change);

struct tree_watcher {
    /* On the loop, under locks, so it calls nothing here but tree_change_share(). The change is at
     * the watched path or below it. False means that no call follows until datacenter_resume(). */
    bool (*changed)(struct tree_watcher *watcher, struct tree_change *change);
    struct list link; /* the rest is the datacenter's */
    struct branch *branch;
    bool is_paused;
};

/* With `unless`, a value that is there already is appended to it, and nothing is watched: the
 * result is then false. */
bool datacenter_watch(struct tree_watcher *watcher, struct slice path, struct buffer *unless);
/* Appends the value at `path`, and reports the changes after that one. */
void datacenter_resume(struct tree_watcher *watcher, struct slice path, struct buffer *value);
/* No call follows its return. It may be repeated. */
void datacenter_unwatch(struct tree_watcher *watcher);

/* On the loop: the directory's events. */
void datacenter_changed(struct slice path, struct subtree before, struct subtree after);
void datacenter_progressed(void);

#endif
