#include "harbor/directory/state.h"

#include "node/service/handle.h"

#include <stdio.h>

enum {
    FIRST_USER_HANDLE = 256,
    REWRITTEN_PATHS_MAX = 1 << 18,
};

/* One entry of the log, being applied. */
struct step {
    struct state *state;
    struct state_observer *observer;
    struct list *news;
};

static struct step begin(struct state *state, uint64_t revision, struct state_observer *observer)
{
    state->revision = revision;
    return (struct step){state, observer, observer ? &observer->news : NULL};
}

struct state *state_new(void)
{
    struct state *state = must_zalloc(sizeof *state);
    state->tree = tree_new_table();
    return state;
}

void state_free(struct state *state)
{
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        if (state->seats[id])
            buffer_free(&state->seats[id]->results);
        free(state->seats[id]);
    }
    entries_free(&state->entries);
    tree_free(state->tree);
    tree_free(state->rewritten);
    free(state);
}

int state_find_lease(const struct state *state, uint64_t lease)
{
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++)
        if (state_member(state, id) && state->seats[id]->lease == lease)
            return (int)id;
    return -1;
}

uint32_t handle_counter_after(uint32_t counter, uint32_t count)
{
    return MAX_OF((counter + count) & HANDLE_COUNTER_MASK, FIRST_USER_HANDLE);
}

/* ---- Entries */

/* A command may write a key twice, so entries have a count of their own beside the log's. */
static void put_entry(struct step *step, struct entry entry, bool reclaim)
{
    struct state *state = step->state;
    entry.revision = state->last_stamp = MAX_OF(state->last_stamp + 1, state->revision);
    entries_put(&state->entries, &entry, reclaim, step->news);
}

static bool change_entry(struct step *step, const struct entry_change *change)
{
    const struct entry *entry = &change->entry;
    struct record *old = entries_find(&step->state->entries, entry->space, entry->key);
    if (change->action == ENTRY_REMOVE) {
        if (!old || (entry->owner && entry->owner != old->entry.owner))
            return false;
        entries_remove(&step->state->entries, old, step->news);
        return true;
    }
    if (entry->owner && !state_member(step->state, handle_node(entry->owner)))
        return false;
    if (change->action == ENTRY_CLAIM && old)
        return entry->owner && entry->owner == old->entry.owner;
    if (change->action == ENTRY_REPLACE && entry->revision != (old ? old->entry.revision : 0))
        return false;
    put_entry(step, *entry, change->reclaim);
    return true;
}

static void apply_entry(struct step *step, struct reader *in, struct buffer *result)
{
    struct entry_change change;
    uint32_t action;
    if (!reader_uint32(in, &action) || action > ENTRY_REMOVE || !entry_read(in, &change.entry) ||
        !read_boolean(in, &change.reclaim))
        return;
    change.action = (enum entry_action)action;
    writer_boolean(result, change_entry(step, &change));
    struct record *now = entries_find(&step->state->entries, change.entry.space, change.entry.key);
    if (now)
        entry_write(&now->entry, result);
}

/* ---- The tree */

static void report_tree(struct step *step, struct slice path, const struct tree *before)
{
    if (step->observer)
        step->observer->tree_changed(step->observer, path, subtree_of(before),
                                     subtree_find(subtree_of(step->state->tree), path));
}

static void reset_rewritten(struct state *state, struct tree *rewritten)
{
    tree_free(state->rewritten);
    state->rewritten = rewritten;
    state->rewritten_paths = 0;
}

void state_leave_gap(struct state *state, uint64_t revision)
{
    state->gap_from = state->revision;
    state->gap_to = revision;
    reset_rewritten(state, tree_new_table());
}

static void note_rewritten(struct state *state, struct slice path)
{
    if (!state->rewritten)
        return;
    struct reader packed_true = reader_of("\xc3", 1);
    struct tree *mark;
    tree_read(&packed_true, 0, &mark);
    state->rewritten_paths += tree_swap(&state->rewritten, path, &mark) && !mark;
    tree_free(mark);
    if (state->rewritten_paths > REWRITTEN_PATHS_MAX)
        reset_rewritten(state, NULL);
}

/* Whether nothing has been written at the path, nor above or below it, since the gap that `in`
 * names. That is known only of the last gap. */
static bool is_untouched(const struct state *state, struct slice path, struct reader *in)
{
    uint64_t gap_to;
    if (!state->rewritten || !reader_uint64(in, &gap_to) || gap_to != state->gap_to)
        return false;
    struct subtree marks = subtree_of(state->rewritten);
    for (struct slice key; subtree_is_table(marks) && path_shift(&path, &key);)
        marks = subtree_child(marks, key);
    return subtree_is_nil(marks);
}

static void answer(struct buffer *result, enum tree_status status, struct subtree old)
{
    writer_uint64(result, status);
    subtree_write(old, result);
}

static void apply_set(struct step *step, enum operation kind, struct reader *in,
                      struct buffer *result)
{
    struct state *state = step->state;
    struct subtree root = subtree_of(state->tree), none = {0};
    struct tree *value = NULL, *expected = NULL;
    struct slice path;
    uint32_t keys;
    if (!reader_uint32(in, &keys) || keys == 0 || keys > TREE_DEPTH_MAX ||
        !read_encoded(in, keys, &path) || !tree_read(in, TREE_DEPTH_MAX - keys, &value) ||
        (kind == OPERATION_CAS && !tree_read(in, TREE_DEPTH_MAX, &expected))) {
        answer(result, TREE_TOO_DEEP, none);
    } else if (kind == OPERATION_CAS
                   ? !subtree_equals(subtree_of(expected), subtree_find(root, path))
                   : kind == OPERATION_RESTORE && !is_untouched(state, path, in)) {
        answer(result, TREE_UNEXPECTED, subtree_find(root, path));
    } else if (tree_swap(&state->tree, path, &value)) {
        answer(result, TREE_WRITTEN, subtree_of(value));
        note_rewritten(state, path);
        report_tree(step, path, value);
    } else {
        answer(result, TREE_BLOCKED, none);
    }
    tree_free(value);
    tree_free(expected);
}

/* ---- Members */

static struct entry member_entry(uint32_t id, const struct seat *seat, char key[static 4])
{
    snprintf(key, 4, "%u", id % DIRECTORY_NODES);
    return (struct entry){slice_of(MEMBER_SPACE), slice_of(key), slice_of(seat->address)};
}

static void remove_member(struct step *step, uint32_t id)
{
    struct seat *seat = state_member(step->state, id);
    if (!seat)
        return;
    seat->lease = 0;
    buffer_free(&seat->results);
    struct entries *entries = &step->state->entries;
    entries_remove_node(entries, id, step->news);
    char key[4];
    struct entry entry = member_entry(id, seat, key);
    struct record *record = entries_find(entries, entry.space, entry.key);
    if (record)
        entries_remove(entries, record, step->news);
}

/* Programs keep handles in the tree, which would mislead the next mesh. */
static void begin_mesh(struct step *step)
{
    struct state *state = step->state;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        remove_member(step, id);
        if (state->seats[id])
            state->seats[id]->incarnation = 0;
    }
    entries_remove_owner(&state->entries, 0, step->news);
    state->origin = state->revision;
    reset_rewritten(state, NULL);
    if (state->durable)
        return;
    struct tree *old = state->tree;
    state->tree = tree_new_table();
    report_tree(step, (struct slice){0}, old);
    tree_free(old);
}

/* Counts down, away from the ids that people choose. A node that was only declared down may come
 * back for its id, so that is given away last. */
static uint32_t free_id(const struct state *state, const char *address)
{
    uint32_t best = JOIN_ANY_ID;
    int best_rank = 0;
    for (uint32_t id = DIRECTORY_NODES - 1; id > 0; id--) {
        const struct seat *seat = state->seats[id];
        if (seat && seat->lease)
            continue;
        int rank = seat && strcmp(seat->address, address) == 0 ? 3
                   : seat && seat->incarnation                 ? 1
                                                               : 2;
        if (rank > best_rank) {
            best = id;
            best_rank = rank;
        }
    }
    return best;
}

void join_write(const struct join *join, struct buffer *out)
{
    writer_uint64(out, join->id);
    writer_uint64(out, join->incarnation);
    writer_text(out, join->address);
    writer_uint64(out, join->handle_counter);
    writer_boolean(out, join->is_rejoin);
    writer_boolean(out, join->durable);
    writer_uint64(out, join->replaces);
    writer_uint64(out, join->all_ended_at);
}

static bool join_read(struct reader *in, struct join *join)
{
    return reader_uint32(in, &join->id) && join->id <= JOIN_ANY_ID &&
           reader_uint64(in, &join->incarnation) && read_address(in, join->address) &&
           reader_uint32(in, &join->handle_counter) && read_boolean(in, &join->is_rejoin) &&
           read_boolean(in, &join->durable) && reader_uint64(in, &join->replaces) &&
           reader_uint64(in, &join->all_ended_at);
}

static int apply_join(struct step *step, uint64_t lease, const struct join *join)
{
    struct state *state = step->state;
    state->durable |= join->durable;
    if (!state->origin || (join->all_ended_at && join->all_ended_at >= state->last_join))
        begin_mesh(step);
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = state_member(state, id);
        if (seat && (seat->incarnation == join->replaces || seat->incarnation == join->incarnation))
            remove_member(step, id);
    }
    uint32_t id = join->id == JOIN_ANY_ID ? free_id(state, join->address) : join->id;
    if (id == JOIN_ANY_ID || state_member(state, id))
        return -1;

    struct seat *seat = state->seats[id];
    bool follows_another = seat && !join->is_rejoin;
    if (!seat)
        seat = state->seats[id] = must_zalloc(sizeof *seat);
    seat->handle_base = follows_another ? seat->handle_mark : join->handle_counter;
    seat->handle_mark = handle_counter_after(seat->handle_base, HANDLES_RESERVED);
    seat->incarnation = join->incarnation;
    memcpy(seat->address, join->address, sizeof seat->address);
    seat->joined_revision = state->last_join = state->revision;
    seat->lease = lease;
    char key[4];
    put_entry(step, member_entry(id, seat, key), false);
    return (int)id;
}

/* ---- The log */

/* An operation that is malformed, or from a later release, has an empty result. */
static void apply_operation(struct step *step, uint32_t author, uint32_t kind, struct reader *in,
                            struct buffer *result)
{
    struct seat *seat = step->state->seats[author];
    uint32_t owner;
    switch (kind) {
    case OPERATION_LEAVE:
        reader_uint32(in, &seat->handle_mark);
        remove_member(step, author);
        seat->incarnation = 0;
        break;
    case OPERATION_RESERVE:
        reader_uint32(in, &seat->handle_mark);
        break;
    case OPERATION_ENTRY:
        apply_entry(step, in, result);
        break;
    case OPERATION_DISOWN:
        if (reader_uint32(in, &owner) && owner != 0)
            entries_remove_owner(&step->state->entries, owner, step->news);
        break;
    case OPERATION_SET:
    case OPERATION_CAS:
    case OPERATION_RESTORE:
        apply_set(step, (enum operation)kind, in, result);
        break;
    default:
        break;
    }
}

int state_apply(struct state *state, uint64_t revision, uint64_t lease, struct slice bytes,
                struct state_observer *observer)
{
    struct step step = begin(state, revision, observer);
    struct command command;
    struct reader body;
    uint32_t kind;
    if (!command_read(bytes, &command))
        return -1;
    int author = state_find_lease(state, lease);
    if (author < 0) {
        struct join join = {0};
        if (!command_next(&command, &kind, &body) || kind != OPERATION_JOIN ||
            !join_read(&body, &join) || (author = apply_join(&step, lease, &join)) < 0)
            return -1;
    } else if (command.serial <= state->seats[author]->serial) {
        return -1;
    }

    struct seat *seat = state->seats[author];
    seat->serial = command.serial;
    seat->serial_revision = revision;
    buffer_free(&seat->results);
    while (seat->lease && command_next(&command, &kind, &body)) {
        size_t start = begin_bin(&seat->results);
        apply_operation(&step, (uint32_t)author, kind, &body, &seat->results);
        if (seat->lease)
            end_bin(&seat->results, start);
    }
    return author;
}

void state_expire(struct state *state, uint64_t revision, uint64_t lease,
                  struct state_observer *observer)
{
    struct step step = begin(state, revision, observer);
    int id = state_find_lease(state, lease);
    if (id >= 0)
        remove_member(&step, (uint32_t)id);
}
