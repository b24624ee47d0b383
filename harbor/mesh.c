#include "harbor/mesh.h"

#include "node/service/handle.h"

#define GRACE_NS NS_PER_S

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

/* A store that was itself cut off has declared every node down. They rejoin one by one, and must
 * not drop each other's good links and names meanwhile. */
static bool is_spared(struct mesh *mesh, uint32_t id)
{
    const struct directory *directory = &mesh->directory;
    uint64_t now_ns = mesh->host.now_ns(&mesh->host);
    bool was_cut_off = now_ns >= directory->lease_until_ns || now_ns < mesh->grace_until_ns;
    struct link_stats stats;
    return mesh->router && directory->has_joined && !directory->is_leaving && was_cut_off &&
           !state_member(directory->state, id) && router_read_stats(mesh->router, id, &stats) &&
           stats.state == LINK_UP;
}

static bool is_member_entry(const struct entry *entry)
{
    return slice_equals(entry->space, slice_of(MEMBER_SPACE));
}

static uint32_t node_of(const struct entry *entry)
{
    return is_member_entry(entry) ? (uint32_t)strtoul(entry->key.bytes, NULL, 10) % DIRECTORY_NODES
                                  : handle_node(entry->owner);
}

static void end_grace(struct reminder *reminder)
{
    struct mesh *mesh = CONTAINER_OF(reminder, struct mesh, grace_reminder);
    if (!mesh->directory.is_member)
        return;
    for (struct list *link; (link = list_shift(&mesh->spared));) {
        struct record *record = CONTAINER_OF(link, struct record, link);
        const struct entry *entry = &record->entry;
        bool is_back = entries_find(&mesh->directory.state->entries, entry->space, entry->key);
        if (!is_back && is_member_entry(entry))
            follow_seat(mesh, node_of(entry), false);
        else if (!is_back)
            mesh->events->entry_lost(mesh, entry);
        free(record);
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
    } else {
        mesh->grace_until_ns = mesh->host.now_ns(&mesh->host) + GRACE_NS;
        mesh->grace_reminder.due_ns = 0;
        reminder_set(&mesh->host, &mesh->grace_reminder, mesh->grace_until_ns);
    }
    mesh->events->joined(mesh, id, handle_base);
}

static void entry_changed(void *context, const struct entry *entry, bool is_gone, bool is_reclaimed)
{
    struct mesh *mesh = context;
    const struct directory *directory = &mesh->directory;
    uint32_t id = node_of(entry);
    bool spares = is_gone && is_spared(mesh, id);
    /* The first node of a new mesh hears here of the members that its join removed. */
    bool is_past = is_gone && entry->revision < directory->state->origin && directory->is_member;
    if (spares) {
        list_append(&mesh->spared, &record_new(entry, false)->link);
        reminder_set(&mesh->host, &mesh->grace_reminder, mesh->host.now_ns(&mesh->host) + GRACE_NS);
    } else if (is_member_entry(entry) && directory->has_joined && !is_past) {
        follow_seat(mesh, id, !is_gone && state_member(directory->state, id));
    }
    mesh->events->entry_changed(mesh, entry, is_gone, is_reclaimed || spares);
}

static void entry_lost(void *context, const struct entry *entry)
{
    struct mesh *mesh = context;
    mesh->events->entry_lost(mesh, entry);
}

static void tree_changed(void *context, struct slice path, struct subtree before,
                         struct subtree after)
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
    joined, entry_changed, entry_lost, tree_changed, advancing, progressed, failed,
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

void mesh_init(struct mesh *mesh, const struct mesh_events *events)
{
    mesh->events = events;
    mesh->grace_reminder.ring = end_grace;
    list_init(&mesh->spared);
    mesh->host.tell = tell;
    mesh->host.probe = probe;
    directory_init(&mesh->directory, &mesh->host, &directory_events, mesh);
}

int mesh_listen(struct mesh *mesh, struct link_hub *hub, const char *address, struct error *err)
{
    struct error cause;
    mesh->router = router_new(hub, &router_events, mesh);
    if (link_listen(router_group(mesh->router), address, &cause) < 0)
        return fail(err, "address: %s", cause.text);
    return 0;
}

void mesh_free(struct mesh *mesh)
{
    for (struct list *link; (link = list_shift(&mesh->spared));)
        free(CONTAINER_OF(link, struct record, link));
    router_free(mesh->router);
    directory_free(&mesh->directory);
}
