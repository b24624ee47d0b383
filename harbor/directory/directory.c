/* Follows the store's log, and keeps track of whether the copy may be read. */
#include "harbor/directory/internal.h"

#include "node/service/handle.h"

#include <stdarg.h>
#include <stdio.h>

#define BORROW_PERIOD_NS (500 * NS_PER_MS)

void directory_log(struct directory_host *host, enum log_level level, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    host->log(host, level, format, line);
}

static struct directory *directory_of(struct store_user *user)
{
    return CONTAINER_OF(user, struct directory, user);
}

bool directory_note(struct directory *directory, uint32_t node, enum peer_note note,
                    uint64_t revision)
{
    struct buffer out = {0};
    writer_uint64(&out, note);
    writer_uint64(&out, revision);
    if (note == PEER_COPY)
        state_save(directory->state, &out);
    bool is_sent = directory->host->tell(directory->host, node, out.bytes, out.size);
    buffer_free(&out);
    return is_sent;
}

static void publish_standing(struct directory *directory)
{
    /* Others may hear that this node has left before it does itself. */
    bool is_leased = directory->is_member && !directory->is_leaving;
    atomic_store(&directory->lease_until_ns, is_leased ? directory->renewed_until_ns : 0);
    atomic_store(&directory->is_behind, directory->wanted_revision > directory->state->revision);
}

/* Forgets what one peer has seen, and returns the peer that has seen the most. */
static uint32_t forget_peer(struct directory *directory, uint32_t node)
{
    uint32_t ahead = 0;
    directory->peer_revisions[node] = 0;
    for (uint32_t id = 1; id < DIRECTORY_NODES; id++)
        if (directory->peer_revisions[id] > directory->peer_revisions[ahead])
            ahead = id;
    directory->wanted_revision = directory->peer_revisions[ahead];
    return ahead;
}

/* A master that dies may have sent its last entries to some members only. The others could not
 * read after a message from those, so they take their copy. What only the dead had seen is lost. */
static void borrow_if_stranded(struct directory *directory)
{
    if (directory->is_ready || !directory->is_member || !directory->store->allows_borrowing ||
        directory->wanted_revision <= directory->state->revision)
        return;
    uint64_t now_ns = directory_now(directory), revision = directory->state->revision;
    if (now_ns >= directory->borrow_at_ns) {
        uint32_t node = forget_peer(directory, 0);
        while (directory->wanted_revision > revision &&
               !directory_note(directory, node, PEER_BORROW, revision))
            node = forget_peer(directory, node);
        directory->borrow_at_ns = now_ns + BORROW_PERIOD_NS;
        publish_standing(directory);
    }
    directory_wake_at(directory, directory->borrow_at_ns);
}

static void submit(struct directory *directory)
{
    directory->store->submit(directory->store, directory->command.bytes, directory->command.size);
}

void directory_pump(struct directory *directory)
{
    publish_standing(directory);
    if (directory->is_pumping)
        return;
    directory->is_pumping = true;
    for (;;) {
        writes_settle(directory);
        if (!directory->is_ready || directory->command.size > 0 ||
            !(directory->is_member ? writes_advance(directory) : join_advance(directory)))
            break;
        submit(directory);
    }
    borrow_if_stranded(directory);
    directory->is_pumping = false;
    directory->events->progressed(directory->context);
}

static void ring(struct reminder *reminder)
{
    struct directory *directory = CONTAINER_OF(reminder, struct directory, reminder);
    join_reserve_handles(directory);
    directory_pump(directory);
}

/* ---- Changes to the copy */

static void tree_changed(struct state_observer *observer, struct slice path, struct subtree before,
                         struct subtree after)
{
    struct directory *directory = CONTAINER_OF(observer, struct directory, observer);
    directory->events->tree_changed(directory->context, path, before, after);
}

/* With the node's membership, or with commands of its own that a restarted master lacks. */
static bool is_reclaimed(const struct directory *directory, const struct record *record)
{
    return record->is_gone && record->reclaim && directory->has_joined && !directory->is_leaving &&
           record->entry.owner != 0 && handle_node(record->entry.owner) == directory->join.id &&
           (!directory->is_member || own_seat(directory)->serial < directory->applied_serial);
}

/* Nothing is submitted from here to end_change(), so that events see one change at a time. */
static bool begin_change(struct directory *directory, uint64_t revision)
{
    bool was_pumping = directory->is_pumping;
    directory->is_pumping = true;
    pthread_rwlock_wrlock(&directory->lock);
    directory->events->advancing(directory->context, revision);
    return was_pumping;
}

static void report_change(struct directory *directory)
{
    pthread_rwlock_unlock(&directory->lock);
    join_check_membership(directory);
    publish_standing(directory);
    for (struct list *link; (link = list_shift(&directory->observer.news));) {
        struct record *record = CONTAINER_OF(link, struct record, link);
        bool reclaimed = is_reclaimed(directory, record);
        if (reclaimed)
            recover_entry(directory, record);
        directory->events->entry_changed(directory->context, &record->entry, record->is_gone,
                                         reclaimed);
        free(record);
    }
    writes_reconcile(directory);
}

static void end_change(struct directory *directory, bool was_pumping)
{
    writes_end_change(directory);
    directory->is_pumping = was_pumping;
    directory_pump(directory);
}

/* The store does not know of a borrowed copy, and may go over what that has. */
static bool is_borrowed(const struct directory *directory, uint64_t revision)
{
    return revision <= directory->borrowed_revision && directory->borrowed_revision != 0;
}

static void deliver(struct store_user *user, uint64_t revision, uint64_t lease, const void *bytes,
                    size_t size)
{
    struct directory *directory = directory_of(user);
    if (is_borrowed(directory, revision))
        return;
    struct slice command = {bytes, size};
    struct command header;
    bool was_pumping = begin_change(directory, revision);
    int author = state_apply(directory->state, revision, lease, command, &directory->observer);
    bool is_failed_join = author < 0 && lease == directory->lease && !directory->is_member &&
                          command_read(command, &header) && header.serial == directory->serial;
    report_change(directory);
    if (is_failed_join)
        directory->command.size = 0;
    else if (author >= 0 && lease != directory->lease && directory->is_member)
        writes_answer(directory, (uint32_t)author, command);
    end_change(directory, was_pumping);
}

static void expired(struct store_user *user, uint64_t revision, uint64_t lease)
{
    struct directory *directory = directory_of(user);
    if (is_borrowed(directory, revision))
        return;
    bool was_pumping = begin_change(directory, revision);
    state_expire(directory->state, revision, lease, &directory->observer);
    report_change(directory);
    end_change(directory, was_pumping);
}

/* Stands for the confirmations that the link could not carry, or that a snapshot skipped. A
 * borrowed copy confirms nothing while the store is away: a restarted master may already have been
 * told what this node had before, and would go on from that. */
static void confirm_to(struct directory *directory, uint32_t node)
{
    const struct seat *seat = state_member(directory->state, node);
    if (seat && directory->is_member && node != directory->join.id &&
        (directory->is_ready || !directory->borrowed_revision))
        directory_note(directory, node, PEER_CONFIRM, seat->serial_revision);
}

static void confirm_to_all(struct directory *directory)
{
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++)
        confirm_to(directory, id);
}

static void replace_copy(struct directory *directory, struct state *state)
{
    struct state *old = directory->state;
    /* Versions of spaces must differ from those of the old copy. */
    state->entries.version += old->entries.version;
    MAP_EACH (space, &state->entries.spaces)
        ((struct space *)space->value)->version += old->entries.version;
    entries_compare(&old->entries, &state->entries, &directory->observer.news);

    bool was_pumping = begin_change(directory, state->revision);
    directory->state = state;
    tree_changed(&directory->observer, (struct slice){0}, subtree_of(old->tree),
                 subtree_of(state->tree));
    report_change(directory);
    if (directory->has_joined)
        recover_lost(directory, old);
    state_free(old);
    if (!directory->is_member)
        directory->command.size = 0; /* a join, whose fate the copy does not tell */
    confirm_to_all(directory);
    end_change(directory, was_pumping);
}

static int restore(struct store_user *user, uint64_t revision, const void *bytes, size_t size,
                   struct error *err)
{
    struct directory *directory = directory_of(user);
    struct state *state = state_restore(revision, (struct slice){bytes, size}, err);
    if (!state)
        return -1;
    if (is_borrowed(directory, revision) && state->origin == directory->state->origin) {
        state_free(state);
        return 0;
    }
    directory->borrowed_revision = 0;
    replace_copy(directory, state);
    return 0;
}

static uint64_t save(struct store_user *user, struct buffer *snapshot)
{
    const struct state *state = directory_of(user)->state;
    if (snapshot)
        state_save(state, snapshot);
    return state->revision;
}

/* ---- The store's reach */

static void ready(struct store_user *user, uint64_t lease)
{
    struct directory *directory = directory_of(user);
    if (lease != directory->lease) {
        directory->lease = lease;
        directory->renewed_until_ns = 0;
        directory->command.size = 0;
        join_check_membership(directory);
        publish_standing(directory);
    }
    if (!directory->is_ready && directory->has_joined)
        directory_log(directory->host, LOG_LEVEL_INFO, "the directory is back");
    directory->is_ready = true;
    directory->in_reach_since_ns = directory_now(directory);
    if (directory->borrowed_revision)
        confirm_to_all(directory);
    if (directory->command.size > 0)
        submit(directory);
    directory_pump(directory);
}

static void away(struct store_user *user, const char *cause)
{
    struct directory *directory = directory_of(user);
    if (!directory->has_joined && strcmp(cause, directory->away.text) != 0)
        directory_log(directory->host, LOG_LEVEL_INFO, "waiting to join the mesh: %s", cause);
    else if (directory->has_joined && directory->is_ready && !directory->is_leaving)
        directory_log(directory->host, LOG_LEVEL_WARNING,
                      "the directory is out of reach, so joins and writes wait: %s", cause);
    directory->is_ready = false;
    directory->expire_at_ns = 0;
    fail(&directory->away, "%s", cause);
    directory_pump(directory);
}

static void renewed(struct store_user *user, uint64_t until_ns)
{
    struct directory *directory = directory_of(user);
    uint64_t now_ns = directory_now(directory);
    if (now_ns >= directory->renewed_until_ns)
        directory->in_reach_since_ns = now_ns;
    directory->renewed_until_ns = until_ns;
    directory_pump(directory);
}

static void refused(struct store_user *user, const char *cause)
{
    struct directory *directory = directory_of(user);
    if (directory->is_member)
        writes_refused(directory, cause);
    else
        directory->events->failed(directory->context, cause);
    directory_pump(directory);
}

static void failed(struct store_user *user, const char *cause)
{
    struct directory *directory = directory_of(user);
    directory->events->failed(directory->context, cause);
}

/* ---- Peers */

void directory_peer_at(struct directory *directory, uint32_t node, uint64_t revision)
{
    directory->peer_revisions[node] = MAX_OF(directory->peer_revisions[node], revision);
    if (revision <= directory->wanted_revision)
        return;
    directory->wanted_revision = revision;
    if (revision > directory->state->revision)
        directory_pump(directory);
}

void directory_link_changed(struct directory *directory, uint32_t node)
{
    if (!state_member(directory->state, node))
        forget_peer(directory, node);
    confirm_to(directory, node);
    directory->borrow_at_ns = 0;
    directory_pump(directory);
}

static void take_copy(struct directory *directory, uint64_t revision, struct reader *in)
{
    struct error err;
    if (directory->is_ready || revision <= directory->state->revision)
        return;
    struct state *state = state_restore(revision, (struct slice){in->at, reader_left(in)}, &err);
    if (!state)
        return;
    directory->borrowed_revision = revision;
    directory->borrow_at_ns = 0;
    replace_copy(directory, state);
}

void directory_told(struct directory *directory, uint32_t node, const void *bytes, size_t size)
{
    struct reader in = reader_of(bytes, size);
    uint64_t note, revision;
    if (!reader_uint64(&in, &note) || !reader_uint64(&in, &revision))
        return;
    if (note == PEER_CONFIRM) {
        directory->is_indirect[node] = false;
        writes_confirmed(directory, node, revision);
        directory_pump(directory);
    } else if (note == PEER_BORROW && revision < directory->state->revision) {
        directory_note(directory, node, PEER_COPY, directory->state->revision);
    } else if (note == PEER_COPY) {
        take_copy(directory, revision, &in);
    }
}

/* ---- Life */

void directory_init(struct directory *directory, struct directory_host *host,
                    const struct directory_events *events, void *context)
{
    *directory = (struct directory){
        .state = state_new(),
        .host = host,
        .events = events,
        .context = context,
        .user = {restore, save, deliver, expired, ready, away, renewed, refused, failed},
        .observer.tree_changed = tree_changed,
        .reminder.ring = ring,
        .away = {"the node is still starting"},
    };
    list_init(&directory->observer.news);
    list_init(&directory->queued);
    list_init(&directory->sent);
    list_init(&directory->applied);
    list_init(&directory->recoveries);

    /* Readers that never pause must not keep the loop waiting. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&directory->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

void directory_start(struct directory *directory, struct store *store, const struct join *join)
{
    directory->store = store;
    directory->join = *join;
    directory->join.incarnation = directory->host->incarnation;
}

void directory_free(struct directory *directory)
{
    directory->is_pumping = true;
    writes_free(directory);
    state_free(directory->state);
    pthread_rwlock_destroy(&directory->lock);
}
