/* Joins the directory, which lives on the loop, to the node's services, which run anywhere. */
#include "harbor/datacenter.h"
#include "harbor/names.h"
#include "harbor/self.h"
#include "node/node.h"
#include "node/service/service.h"

#include <stdio.h>

struct lease_cell {
    _Atomic uint64_t until_ns;
    struct lease_cell *earlier;
};

static struct directory *const directory = &harbor_mesh.directory;

static struct entries local_entries; /* under the directory's lock */
static _Atomic bool is_reachable[DIRECTORY_NODES];
static struct lease_cell no_lease;
static _Atomic(struct lease_cell *) lease_cell = &no_lease;

/* ---- Reading */

const struct entries *harbor_entries(struct slice space)
{
    return space.size > 0 && space.bytes[0] == '.' ? &local_entries : &directory->state->entries;
}

size_t harbor_members(struct harbor_member members[static DIRECTORY_NODES])
{
    size_t count = 0;
    pthread_rwlock_rdlock(&directory->lock);
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = state_member(directory->state, id);
        if (!seat)
            continue;
        members[count] = (struct harbor_member){id, seat->incarnation, seat->joined_revision};
        memcpy(members[count++].address, seat->address, sizeof seat->address);
    }
    pthread_rwlock_unlock(&directory->lock);
    return count;
}

uint64_t harbor_lease_until_ns(void)
{
    return atomic_load_explicit(&directory->lease_until_ns, memory_order_relaxed);
}

const _Atomic uint64_t *harbor_lease(void)
{
    return &atomic_load(&lease_cell)->until_ns;
}

bool harbor_is_reachable(uint32_t node)
{
    return is_reachable[node];
}

bool harbor_link_stats(uint32_t node, struct link_stats *stats)
{
    return harbor_mesh.router && router_read_stats(harbor_mesh.router, node, stats);
}

bool harbor_find(struct slice space, struct slice key, harbor_visitor *visit, void *context)
{
    pthread_rwlock_rdlock(&directory->lock);
    const struct record *record = entries_find(harbor_entries(space), space, key);
    if (record && visit)
        visit(context, &record->entry);
    pthread_rwlock_unlock(&directory->lock);
    return record != NULL;
}

void harbor_each(struct slice space, harbor_visitor *visit, void *context)
{
    pthread_rwlock_rdlock(&directory->lock);
    const struct space *found = entries_space(harbor_entries(space), space);
    if (found)
        MAP_EACH (record, &found->records)
            visit(context, &((const struct record *)record->value)->entry);
    pthread_rwlock_unlock(&directory->lock);
}

uint64_t harbor_space_version(struct slice space)
{
    pthread_rwlock_rdlock(&directory->lock);
    const struct space *found = entries_space(harbor_entries(space), space);
    uint64_t version = found ? found->version : 0;
    pthread_rwlock_unlock(&directory->lock);
    return version;
}

/* ---- Writing */

struct posted_change {
    struct posted_write posted;
    entry_done *done;
    void *context;
};

static _Atomic size_t posted_writes;

/* Writes that are posted together share a command, and so one round of confirmations. */
static void run_write(struct loop_job *job)
{
    enum {
        MOST_HELD = 1024
    };
    static unsigned held;
    struct write *write = &CONTAINER_OF(job, struct posted_write, job)->write;
    held = --posted_writes > 0 ? (held + 1) % MOST_HELD : 0;
    if (held)
        directory_queue(directory, write);
    else
        directory_write(directory, write);
}

void harbor_post(struct posted_write *posted)
{
    posted_writes++;
    posted->job.run = run_write;
    loop_post(&posted->job);
}

static void change_done(struct write *write, const char *error, struct reader *result)
{
    struct posted_change *change = CONTAINER_OF(write, struct posted_change, posted.write);
    if (change->done) {
        struct entry_outcome outcome = entry_outcome_read(error, result);
        change->done(change->context, &outcome);
    }
    free(change);
}

static struct posted_change *new_change(enum operation operation, bool is_awaited)
{
    struct posted_change *change = must_zalloc(sizeof *change);
    change->posted.write = (struct write){
        .operation = operation, .confirm = is_awaited, .patient = !is_awaited, .done = change_done};
    return change;
}

int harbor_change(const struct entry_change *change, entry_done *done, void *context,
                  struct error *err)
{
    struct entry_change whole = *change;
    struct entry *entry = &whole.entry;
    if (entry->space.size > ENTRY_KEY_MAX || entry->key.size > ENTRY_KEY_MAX)
        return fail(err, "a name in the directory has at most %d bytes", ENTRY_KEY_MAX);
    if (entry->value.size > ENTRY_VALUE_MAX)
        return fail(err, "an entry of the directory has at most %d bytes", ENTRY_VALUE_MAX);
    if (harbor_entries(entry->space) == &local_entries ||
        slice_equals(entry->space, slice_of(MEMBER_SPACE)))
        return fail(err, "the space %.*s is read-only", (int)entry->space.size, entry->space.bytes);
    if (entry->owner && handle_is_local(entry->owner))
        entry->owner |= handle_this_node() << HANDLE_NODE_SHIFT;

    struct posted_change *posted = new_change(OPERATION_ENTRY, done && !change->in_background);
    posted->done = done;
    posted->context = context;
    entry_change_write(&whole, &posted->posted.write.body);
    harbor_post(&posted->posted);
    return 0;
}

void harbor_disown(uint32_t owner)
{
    struct posted_change *change = new_change(OPERATION_DISOWN, false);
    writer_uint64(&change->posted.write.body, owner);
    harbor_post(&change->posted);
}

void harbor_reply(uint32_t caller, int32_t session, const void *bytes, size_t size)
{
    if (size > route_max_message())
        route_fail(0, caller, session,
                   "it is done, but its result of %zu bytes is over max_message", size);
    else
        route_deliver(caller, message_stamp(message_copy(bytes, size), 0, PTYPE_RESPONSE, session));
}

void harbor_set_local(const char *space, const char *key, bool present, const char *value)
{
    struct entry entry = {slice_of(space), slice_of(key), slice_of(value)};
    struct record *record = entries_find(&local_entries, entry.space, entry.key);
    if (present == (record != NULL))
        return;
    pthread_rwlock_wrlock(&directory->lock);
    if (present)
        entries_put(&local_entries, &entry, false, NULL);
    else
        entries_remove(&local_entries, record, NULL);
    pthread_rwlock_unlock(&directory->lock);
    harbor_notify(&entry, !present);
}

/* ---- Events */

void harbor_end_lease(void)
{
    atomic_store(&atomic_load(&lease_cell)->until_ns, 0);
}

static void joined(struct mesh *mesh, uint32_t id, uint32_t handle_base)
{
    struct lease_cell *cell = must_zalloc(sizeof *cell);
    cell->earlier = atomic_load(&lease_cell);
    harbor_end_lease();
    atomic_store(&lease_cell, cell);
    if (handle_base) {
        if (id != handle_this_node())
            handle_set_node(id);
        handle_set_counter(handle_base);
    }
    if (id != 0)
        log_info(NULL, "%s the mesh as node %u at %s", handle_base ? "joined" : "rejoined", id,
                 directory->join.address);
}

static void entry_changed(struct mesh *mesh, const struct entry *entry, bool is_gone,
                          bool may_return)
{
    if (!directory->is_member)
        harbor_end_lease();
    bool is_ours = directory->has_joined && entry->owner && handle_is_local(entry->owner);
    bool has_ended = is_ours && !is_gone && !service_on_end(entry->owner, harbor_disown);
    if (has_ended)
        harbor_disown(entry->owner);
    /* A name goes on working here for as long as this node hopes for its return. */
    if (!may_return && slice_equals(entry->space, slice_of(HARBOR_NAMES)))
        global_follow(entry->key, entry->owner, is_gone || has_ended);
    harbor_notify(entry, is_gone);
}

static void entry_lost(struct mesh *mesh, const struct entry *entry)
{
    if (slice_equals(entry->space, slice_of(HARBOR_NAMES)))
        global_follow(entry->key, entry->owner, true);
}

static void tree_changed(struct mesh *mesh, struct slice path, struct subtree before,
                         struct subtree after)
{
    datacenter_changed(path, before, after);
}

static void progressed(struct mesh *mesh)
{
    static bool was_ready, had_joined;
    atomic_store(&atomic_load(&lease_cell)->until_ns, harbor_lease_until_ns());
    global_progressed();
    datacenter_progressed();
    if (was_ready != directory->is_ready)
        harbor_set_local(HARBOR_STATUS, "directory", was_ready = directory->is_ready, "");
    if (had_joined != directory->has_joined)
        harbor_set_local(HARBOR_STATUS, "joined", had_joined = true, "");
    if (directory->is_leaving && !(directory->is_member && directory->is_ready))
        harbor_has_left();
}

static void failed(struct mesh *mesh, const char *cause)
{
    node_fail("%s", cause);
}

static void reach_changed(struct mesh *mesh, uint32_t node, const char *cause)
{
    char key[16];
    snprintf(key, sizeof key, "%u", node);
    is_reachable[node] = !cause;
    harbor_set_local(HARBOR_REACHABLE, key, !cause, cause ? cause : "");
}

static enum send_result receive(struct mesh *mesh, uint32_t destination, struct message *message)
{
    return route_send(NULL, destination, message);
}

const struct mesh_events harbor_events = {
    joined, entry_changed, entry_lost, tree_changed, progressed, failed, reach_changed, receive,
};
