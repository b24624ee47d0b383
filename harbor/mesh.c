#include "harbor/mesh.h"

static bool tell(struct directory_host *host, uint32_t node, const void *bytes, size_t size)
{
    struct mesh *mesh = CONTAINER_OF(host, struct mesh, host);
    return mesh->router && router_tell(mesh->router, node, bytes, size);
}

static void probe(struct directory_host *host, const char *address, probe_done *done, void *context)
{
    router_probe(CONTAINER_OF(host, struct mesh, host)->router, address, done, context);
}

/* ---- From the directory */

static void follow_seat(struct mesh *mesh, uint32_t id, bool is_member)
{
    const struct seat *seat = mesh->directory.state->seats[id];
    if (id == mesh->directory.join.id || !mesh->router)
        return;
    const char *cause = is_member                   ? NULL
                        : seat && seat->incarnation ? "it was declared down"
                                                    : "it has left the mesh";
    mesh->events->reach_changed(mesh, id, cause);
    if (is_member) {
        router_set_member(mesh->router, id, seat->incarnation, seat->address);
    } else {
        router_remove_member(mesh->router, id, cause);
        directory_link_changed(&mesh->directory, id);
    }
}

static void joined(void *context, uint32_t id, uint32_t handle_base)
{
    struct mesh *mesh = context;
    const struct state *state = mesh->directory.state;
    if (handle_base) {
        if (mesh->router)
            router_set_node(mesh->router, id);
        for (uint32_t other = 1; other < DIRECTORY_NODES; other++)
            if (state->seats[other] && state->seats[other]->joined_revision >= state->origin)
                follow_seat(mesh, other, state_member(state, other) != NULL);
        mesh->events->reach_changed(mesh, id, NULL);
    }
    mesh->events->joined(mesh, id, handle_base);
}

static void entry_changed(void *context, const struct entry *entry, bool is_gone, bool is_reclaimed)
{
    struct mesh *mesh = context;
    if (mesh->directory.has_joined && slice_equals(entry->space, slice_of(MEMBER_SPACE))) {
        uint32_t id = (uint32_t)strtoul(entry->key.bytes, NULL, 10) % DIRECTORY_NODES;
        /* A node that has only just joined hears here of those that its join removed. */
        bool is_past =
            is_gone && entry->revision < mesh->directory.state->origin && mesh->directory.is_member;
        if (!is_past)
            follow_seat(mesh, id, !is_gone && state_member(mesh->directory.state, id));
    }
    mesh->events->entry_changed(mesh, entry, is_gone, is_reclaimed);
}

static void tree_changed(void *context, struct slice path, const struct tree *before,
                         const struct tree *after)
{
    struct mesh *mesh = context;
    mesh->events->tree_changed(mesh, path, before, after);
}

static void advancing(void *context, uint64_t revision)
{
    struct mesh *mesh = context;
    if (mesh->router)
        link_group_set_revision(router_group(mesh->router), revision);
}

static void progressed(void *context)
{
    struct mesh *mesh = context;
    mesh->events->progressed(mesh);
}

static void failed(void *context, const char *cause)
{
    struct mesh *mesh = context;
    mesh->events->failed(mesh, cause);
}

static const struct directory_events directory_events = {
    joined, entry_changed, tree_changed, advancing, progressed, failed,
};

/* ---- From the router */

static void link_went_up(void *context, uint32_t node, uint64_t incarnation)
{
    struct mesh *mesh = context;
    mesh->events->reach_changed(mesh, node, NULL);
    directory_link_changed(&mesh->directory, node);
}

static void link_went_down(void *context, uint32_t node, uint64_t incarnation, const char *cause)
{
    struct mesh *mesh = context;
    mesh->events->reach_changed(mesh, node, cause);
    directory_link_changed(&mesh->directory, node);
}

static void no_listener(void *context, uint32_t node, uint64_t incarnation)
{
    struct directory *directory = &((struct mesh *)context)->directory;
    const struct seat *seat = state_member(directory->state, node);
    if (seat && seat->incarnation == incarnation && directory->store->suspect)
        directory->store->suspect(directory->store, seat->lease);
}

static void peer_at(void *context, uint32_t node, uint64_t revision)
{
    directory_peer_at(&((struct mesh *)context)->directory, node, revision);
}

static void told(void *context, uint32_t node, const void *bytes, size_t size)
{
    directory_told(&((struct mesh *)context)->directory, node, bytes, size);
}

static enum send_result receive(void *context, uint32_t destination, struct message *message)
{
    struct mesh *mesh = context;
    return mesh->events->receive(mesh, destination, message);
}

static const struct router_events router_events = {
    .up = link_went_up,
    .down = link_went_down,
    .no_listener = no_listener,
    .revision = peer_at,
    .told = told,
    .receive = receive,
};

void mesh_init(struct mesh *mesh, const struct mesh_events *events, struct link_hub *hub,
               const struct join *join)
{
    mesh->events = events;
    mesh->host.tell = tell;
    mesh->host.probe = probe;
    mesh->router = hub ? router_new(hub, &router_events, mesh) : NULL;
    directory_init(&mesh->directory, &mesh->host, &directory_events, mesh, join);
}
