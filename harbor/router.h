/* Carries messages for other nodes' handles, over one link to each member of the mesh. The
 * directory says who the members are. Functions run on the loop unless they say otherwise.
 *
 * Messages for a node that has never been a member wait, bounded in bytes, and that is logged
 * after 5 s. Calls to one that is down or was removed fail at once. */
#ifndef HARBOR_ROUTER_H
#define HARBOR_ROUTER_H
#include "harbor/link/link.h"

struct router;

/* All are optional, run on the loop, and may call the router. */
struct router_events {
    void (*up)(void *context, uint32_t node, uint64_t incarnation);
    /* Also for a member that was not reached within `node_timeout`. It is still redialled. */
    void (*down)(void *context, uint32_t node, uint64_t incarnation, const char *cause);
    /* After each dial that the member's host refused, which means that its process is gone. */
    void (*no_listener)(void *context, uint32_t node, uint64_t incarnation);
    /* Runs before the messages that `node` sent with this revision are delivered. */
    void (*revision)(void *context, uint32_t node, uint64_t revision);
    /* The bytes of one router_tell(), good during the call. */
    void (*told)(void *context, uint32_t node, const void *bytes, size_t size);
    /* Takes over a message from another node. The default is route_send(NULL, ...). */
    enum send_result (*receive)(void *context, uint32_t destination, struct message *message);
};

/* `events` is a constant. */
struct router *router_new(struct link_hub *hub, const struct router_events *events, void *context);
/* For the simulation, after link_hub_free(). */
void router_free(struct router *router);

/* For link_listen() at `address`, and for link_group_set_revision(). */
struct link_group *router_group(struct router *router);

/* This node's id, before the first router_set_member(). */
void router_set_node(struct router *router, uint32_t node);

/* A member exists, has moved or has restarted; repeats, and this node itself, are ignored. Only
 * this incarnation is let in, and the link to an earlier one goes down. Messages wait up to
 * `node_timeout` for the connection. */
void router_set_member(struct router *router, uint32_t node, uint64_t incarnation,
                       const char *address);

/* Its calls fail with `cause`, now and until it is a member again. Also for a node that this
 * router has not seen, but which the directory knows to have existed. */
void router_remove_member(struct router *router, uint32_t node, const char *cause);

/* Any thread. An outlet's `send` and `forget`, for a handle on another node. `destination` may be
 * 0 in router_forget() if it is no longer known. */
enum send_result router_send(struct router *router, struct service *sender, uint32_t destination,
                             struct message *message);
bool router_forget(struct router *router, uint32_t destination, uint32_t caller, int32_t session);

/* Any thread. Queues bytes for a member's `told`, in order. False means that its link is not up. */
bool router_tell(struct router *router, uint32_t node, const void *bytes, size_t size);

/* Dials `address` once, to see who is there, with no session and no line in the other's log. `done`
 * runs later, within a second. If `answered`, `incarnation` is that of the node that listens, or 0
 * when the host refused the connection. Otherwise it is 0 for silence, and 1 for a stranger. */
void router_probe(struct router *router, const char *address,
                  void (*done)(void *context, bool answered, uint64_t incarnation), void *context);

/* Any thread. False for a node that has had no link. */
bool router_read_stats(struct router *router, uint32_t node, struct link_stats *stats);

#endif
