/* A node of the mesh: its directory, and a router that follows the directory's members. It has no
 * global state, so the simulation runs many. Everything is on the loop. */
#ifndef HARBOR_MESH_H
#define HARBOR_MESH_H
#include "harbor/directory/directory.h"
#include "harbor/router.h"

struct mesh;

/* As those of struct directory_events, as far as they have the same names. */
struct mesh_events {
    void (*joined)(struct mesh *mesh, uint32_t id, uint32_t handle_base);
    /* An entry that `may_return` went with a node that was declared down but seems to be alive.
     * Unless it is back soon, `entry_lost` follows. */
    void (*entry_changed)(struct mesh *mesh, const struct entry *entry, bool is_gone,
                          bool may_return);
    void (*entry_lost)(struct mesh *mesh, const struct entry *entry);
    void (*tree_changed)(struct mesh *mesh, struct slice path, struct subtree before,
                         struct subtree after);
    void (*progressed)(struct mesh *mesh);
    void (*failed)(struct mesh *mesh, const char *cause);
    /* `cause` is NULL for a member whose link is not down. It may be a repeat. */
    void (*reach_changed)(struct mesh *mesh, uint32_t node, const char *cause);
    /* As in struct router_events. */
    enum send_result (*receive)(struct mesh *mesh, uint32_t destination, struct message *message);
};

struct mesh {
    struct directory_host host; /* the owner fills in all but `probe` and `tell` */
    struct directory directory;
    struct router *router; /* NULL for a lone node */
    const struct mesh_events *events;
    struct reminder grace_reminder;
    uint64_t grace_until_ns;
    struct list spared; /* records of entries that may return */
};

void mesh_init(struct mesh *mesh, const struct mesh_events *events);

/* Unless the node is lone, and before directory_start(). Makes the router, and listens. */
int mesh_listen(struct mesh *mesh, struct link_hub *hub, const char *address, struct error *err);

/* For the simulation, after link_hub_free() and the store's end. */
void mesh_free(struct mesh *mesh);

#endif
