/* A state as bytes. They are stored, so a new layout takes a new version and keeps this reader. */
#include "harbor/directory/state.h"

enum {
    SNAPSHOT_VERSION = 2
};

static void write_seat(const struct seat *seat, struct buffer *out)
{
    writer_uint64(out, seat->incarnation);
    writer_text(out, seat->address);
    writer_uint64(out, seat->handle_base);
    writer_uint64(out, seat->handle_mark);
    writer_uint64(out, seat->joined_revision);
    writer_uint64(out, seat->lease);
    writer_uint64(out, seat->serial);
    writer_uint64(out, seat->serial_revision);
    write_slice(out, slice_of_buffer(&seat->results));
}

static bool read_seat(struct reader *in, struct seat *seat)
{
    struct slice results;
    if (!reader_uint64(in, &seat->incarnation) || !read_address(in, seat->address) ||
        !reader_uint32(in, &seat->handle_base) || !reader_uint32(in, &seat->handle_mark) ||
        !reader_uint64(in, &seat->joined_revision) || !reader_uint64(in, &seat->lease) ||
        !reader_uint64(in, &seat->serial) || !reader_uint64(in, &seat->serial_revision) ||
        !read_slice(in, &results))
        return false;
    buffer_append(&seat->results, results.bytes, results.size);
    return true;
}

void state_save(const struct state *state, struct buffer *out)
{
    writer_uint64(out, SNAPSHOT_VERSION);
    writer_uint64(out, state->origin);
    writer_uint64(out, state->last_join);
    writer_uint64(out, state->last_stamp);
    writer_uint64(out, state->gap_from);
    writer_uint64(out, state->gap_to);
    writer_boolean(out, state->durable);
    uint32_t seats = 0;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++)
        seats += state->seats[id] != NULL;
    writer_uint64(out, seats);
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        if (state->seats[id]) {
            writer_uint64(out, id);
            write_seat(state->seats[id], out);
        }
    }
    entries_write(&state->entries, out);
    subtree_write(subtree_of(state->tree), out);
    writer_uint64(out, state->rewritten_paths);
    subtree_write(subtree_of(state->rewritten), out);
}

static bool read_state(struct reader *in, uint64_t version, struct state *state)
{
    uint32_t seats, id;
    if (!reader_uint64(in, &state->origin) || !reader_uint64(in, &state->last_join) ||
        !reader_uint64(in, &state->last_stamp) || !reader_uint64(in, &state->gap_from) ||
        !reader_uint64(in, &state->gap_to) || !read_boolean(in, &state->durable) ||
        !reader_uint32(in, &seats))
        return false;
    for (; seats > 0; seats--) {
        if (!read_node_id(in, &id) || state->seats[id])
            return false;
        state->seats[id] = must_zalloc(sizeof(struct seat));
        if (!read_seat(in, state->seats[id]))
            return false;
    }
    if (!entries_read(&state->entries, in))
        return false;
    tree_free(state->tree);
    if (!tree_read(in, TREE_DEPTH_MAX, &state->tree) || !subtree_is_table(subtree_of(state->tree)))
        return false;
    return version == 1 || (reader_uint32(in, &state->rewritten_paths) &&
                            tree_read(in, TREE_DEPTH_MAX, &state->rewritten));
}

struct state *state_restore(uint64_t revision, struct slice snapshot, struct error *err)
{
    struct state *state = state_new();
    state->revision = revision;
    if (snapshot.size == 0)
        return state;
    struct reader in = slice_reader(snapshot);
    uint64_t version = 0;
    if (reader_uint64(&in, &version) && version >= 1 && version <= SNAPSHOT_VERSION &&
        read_state(&in, version, state))
        return state;
    state_free(state);
    if (version > SNAPSHOT_VERSION)
        fail(err, "the directory was written by a newer release (format %llu; this one reads %d)",
             (unsigned long long)version, SNAPSHOT_VERSION);
    else
        fail(err, "the directory's snapshot is corrupt");
    return NULL;
}
