/* The datacenter as services use it. Paths and values are msgpack, as in directory/tree.h. Any
 * thread, unless it says otherwise. */
#ifndef HARBOR_DATACENTER_H
#define HARBOR_DATACENTER_H
#include "harbor/directory/command.h"
#include "harbor/directory/tree.h"
#include "node/base/list.h"

/* The most that one write may have. Each node's loop is busy for as long as it takes them in. */
#define DATACENTER_VALUES_MAX (1 << 20)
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

struct tree_watcher {
    /* On the loop, under locks, so it must not call back. The value at `path`, which is the watched
     * one or below it, has become `value`. */
    void (*changed)(struct tree_watcher *watcher, struct slice path, const struct tree *value);
    struct list link; /* the rest is the datacenter's */
    struct branch *branch;
};

/* With `unless`, a value that is there already is appended to it, and nothing is watched: the
 * result is then false. */
bool datacenter_watch(struct tree_watcher *watcher, struct slice path, struct buffer *unless);
/* No call follows its return. It may be repeated. */
void datacenter_unwatch(struct tree_watcher *watcher);

/* On the loop: the directory's events. */
void datacenter_changed(struct slice path, const struct tree *before, const struct tree *after);
void datacenter_progressed(void);

#endif
