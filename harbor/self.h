/* The one mesh of this process, as the files of harbor/ share it. */
#ifndef HARBOR_SELF_H
#define HARBOR_SELF_H
#include "harbor/harbor.h"
#include "harbor/mesh.h"
#include "node/sched/loop.h"

extern struct mesh harbor_mesh;
extern const struct mesh_events harbor_events;

/* Any thread. A write on its way to the loop. */
struct posted_write {
    struct write write;
    struct loop_job job;
};

void harbor_post(struct posted_write *posted);

/* Any thread. Removes the entries of a service that has ended. */
void harbor_disown(uint32_t owner);

/* Any thread. Answers a session with msgpack values. */
void harbor_reply(uint32_t caller, int32_t session, const void *bytes, size_t size);

/* On the loop. Zeroes the cell of harbor_lease(). */
void harbor_end_lease(void);

/* On the loop. The node is out of the directory, or cannot reach it to say that it goes. */
void harbor_has_left(void);

/* On the loop. Makes or removes an entry in one of this node's own spaces. */
void harbor_set_local(const char *space, const char *key, bool present, const char *value);

/* On the loop. Tells the watchers of the entry's space. */
void harbor_notify(const struct entry *entry, bool is_gone);

/* On the loop, or under the directory's lock. The table that has the space. */
const struct entries *harbor_entries(struct slice space);

#endif
