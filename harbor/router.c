#include "harbor/router.h"

#include "harbor/probe.h"
#include "node/service/handle.h"

#include <pthread.h>
#include <stdio.h>

#define NODES 256
#define PURPOSE "harbor"

struct member {
    _Atomic(struct link *) link; /* made on first use, by any thread, and then kept */
    /* On the loop. */
    uint64_t incarnation; /* 0 while it is no member */
    char *address;
};

struct router {
    struct link_group *group;
    struct probes probes;
    const struct router_events *events;
    void *context;
    pthread_mutex_t opening;
    uint32_t node; /* on the loop */
    struct member members[NODES];
};

static struct link *existing_link(void *context, uint32_t node)
{
    struct router *router = context;
    /* Acquires the link from open_link(). */
    return node < NODES ? atomic_load_explicit(&router->members[node].link, memory_order_acquire)
                        : NULL;
}

static struct link *open_link(struct router *router, uint32_t node)
{
    struct member *member = &router->members[node];
    pthread_mutex_lock(&router->opening);
    if (!member->link) {
        char label[16];
        snprintf(label, sizeof label, "node %u", node);
        member->link = link_open(router->group, label, member);
    }
    pthread_mutex_unlock(&router->opening);
    return member->link;
}

static inline struct link *link_to(void *context, uint32_t node)
{
    struct link *link = existing_link(context, node);
    return LIKELY(link) || node >= NODES ? link : open_link(context, node);
}

static uint32_t node_of(const struct router *router, const struct link *link)
{
    return (uint32_t)((struct member *)link_user(link) - router->members);
}

static bool is_member(const struct router *router, const struct link_hello *peer)
{
    return peer->node < NODES && peer->incarnation != 0 &&
           router->members[peer->node].incarnation == peer->incarnation;
}

static struct link *on_accept(void *context, const struct link_hello *peer, struct error *err)
{
    struct router *router = context;
    if (is_member(router, peer))
        return link_to(router, peer->node);
    fail(err, "it does not know this node as a member");
    return NULL;
}

static int on_approve(void *context, struct link *link, const struct link_hello *peer,
                      struct error *err)
{
    struct router *router = context;
    uint32_t node = node_of(router, link);
    if (peer->node != node && peer->node != 0)
        return fail(err, "node %u has its address", peer->node);
    return is_member(router, peer) ? 0 : fail(err, "it has restarted, and not yet joined");
}

static void on_up(void *context, struct link *link, const struct link_hello *peer)
{
    struct router *router = context;
    if (router->events->up)
        router->events->up(router->context, peer->node, peer->incarnation);
}

static void on_down(void *context, struct link *link, const char *cause)
{
    struct router *router = context;
    const struct member *member = link_user(link);
    if (router->events->down && member->incarnation != 0)
        router->events->down(router->context, node_of(router, link), member->incarnation, cause);
}

static void on_refused(void *context, struct link *link, enum link_refusal why, const char *cause)
{
    struct router *router = context;
    const struct member *member = link_user(link);
    if (router->events->no_listener && why == LINK_NO_LISTENER && member->incarnation != 0)
        router->events->no_listener(router->context, node_of(router, link), member->incarnation);
}

static void on_revision(void *context, struct link *link, uint64_t revision)
{
    struct router *router = context;
    if (router->events->revision)
        router->events->revision(router->context, node_of(router, link), revision);
}

static void on_control(void *context, struct link *link, const void *bytes, size_t size)
{
    struct router *router = context;
    if (router->events->told)
        router->events->told(router->context, node_of(router, link), bytes, size);
}

static enum send_result on_receive(void *context, struct link *link, uint32_t destination,
                                   struct message *message)
{
    struct router *router = context;
    if (router->events->receive)
        return router->events->receive(router->context, destination, message);
    return route_send(NULL, destination, message);
}

static const struct link_events link_events = {
    .accept = on_accept,
    .approve = on_approve,
    .up = on_up,
    .down = on_down,
    .refused = on_refused,
    .control = on_control,
    .revision = on_revision,
    .receive = on_receive,
    .member = link_to,
};

struct router *router_new(struct link_hub *hub, const struct router_events *events, void *context)
{
    struct router *router = must_zalloc(sizeof *router);
    router->group = link_group_new(hub, PURPOSE, &link_events, router);
    probes_init(&router->probes, hub, PURPOSE);
    router->events = events;
    router->context = context;
    pthread_mutex_init(&router->opening, NULL);
    return router;
}

void router_free(struct router *router)
{
    for (int node = 0; node < NODES; node++)
        free(router->members[node].address);
    probes_free(&router->probes);
    pthread_mutex_destroy(&router->opening);
    free(router);
}

struct link_group *router_group(struct router *router)
{
    return router->group;
}

void router_set_node(struct router *router, uint32_t node)
{
    router->node = node;
    link_group_introduce(router->group, node, NULL, 0);
}

void router_set_member(struct router *router, uint32_t node, uint64_t incarnation,
                       const char *address)
{
    assert(node < NODES && incarnation != 0);
    struct member *member = &router->members[node];
    if (node == router->node ||
        (member->incarnation == incarnation && strcmp(member->address, address) == 0))
        return;
    char *copy = must_strdup(address);
    struct link *link = link_to(router, node);
    if (member->incarnation != 0 && member->incarnation != incarnation)
        link_fail(link, "it has restarted");
    member->incarnation = incarnation;
    free(member->address);
    member->address = copy;
    link_dial(link, copy);
}

void router_remove_member(struct router *router, uint32_t node, const char *cause)
{
    assert(node < NODES);
    if (node == router->node)
        return;
    struct link *link = link_to(router, node);
    link_dial(link, NULL);
    link_fail(link, cause);
    router->members[node].incarnation = 0;
}

enum send_result router_send(struct router *router, struct service *sender, uint32_t destination,
                             struct message *message)
{
    return link_send(link_to(router, handle_node(destination)), sender,
                     &(struct address){.handle = destination}, message);
}

bool router_forget(struct router *router, uint32_t destination, uint32_t caller, int32_t session)
{
    return link_forget(router->group, existing_link(router, handle_node(destination)), caller,
                       session);
}

bool router_tell(struct router *router, uint32_t node, const void *bytes, size_t size)
{
    struct link *link = existing_link(router, node);
    return link && link_control(link, bytes, size);
}

void router_probe(struct router *router, const char *address,
                  void (*done)(void *context, bool answered, uint64_t incarnation), void *context)
{
    probes_start(&router->probes, address, done, context);
}

bool router_read_stats(struct router *router, uint32_t node, struct link_stats *stats)
{
    struct link *link = existing_link(router, node);
    if (link)
        link_read_stats(link, stats);
    return link != NULL;
}
