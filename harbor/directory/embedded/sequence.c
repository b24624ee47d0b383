/* Puts entries in order, sends them out and has them saved.
 *
 * Most are sent out at once and saved soon after, since every member keeps a copy. These are synced
 * to disk first: changes of membership, so that a restarted holder knows whose copies to wait for;
 * writes to a durable tree; and writes while no other node is left to keep a copy. Those that come
 * while the disk is busy are synced together. */
#include "harbor/directory/embedded/holder.h"

#define SAVE_AFTER_NS (10 * NS_PER_MS)
#define SAVE_AGAIN_NS (5 * NS_PER_S)
#define LOG_BYTES_MIN ((size_t)1 << 20)
#define NOTE_OVERHEAD_BYTES 24

enum stage {
    STAGE_WAITING,
    STAGE_SAVING,
    STAGE_SAVED
};

struct staged {
    struct list link;
    struct note note; /* its bytes follow */
    enum stage stage;
    bool is_saved_first, is_durable;
};

static struct staged *staged_of(struct list *link)
{
    return CONTAINER_OF(link, struct staged, link);
}

static bool is_durable(const struct holder *holder)
{
    return holder->durable || holder_state(holder)->durable;
}

/* ---- Saving */

static void refuse(struct holder *holder, struct staged *staged, const char *error)
{
    struct note note = {NOTE_REFUSED, .bytes = slice_of(error)};
    uint64_t lease = staged->note.lease;
    list_remove(&staged->link);
    free(staged);
    EACH_GUEST (guest, holder) {
        if (guest->is_following && guest->lease == lease)
            guest_send(guest, &note);
    }
}

static void written(struct disk_write *write, const char *error)
{
    struct holder *holder = CONTAINER_OF(write, struct holder, write);
    buffer_free(&write->bytes);
    if (error && !holder->is_failing)
        directory_log(holder->host, LOG_LEVEL_ERROR, "%s", error);
    else if (!error && holder->is_failing)
        directory_log(holder->host, LOG_LEVEL_INFO, "the directory's file is up to date again");
    holder->is_failing = error != NULL;
    holder->needs_snapshot |= holder->is_failing;

    /* The mesh goes on from memory, with all that was not promised to be on disk. */
    holder->is_sequencing = true;
    LIST_EACH (link, &holder->staged) {
        struct staged *staged = staged_of(link);
        if (staged->stage == STAGE_SAVING && error && staged->is_durable)
            refuse(holder, staged, error);
        else if (staged->stage == STAGE_SAVING)
            staged->stage = STAGE_SAVED;
    }
    holder->is_sequencing = false;
    holder->is_writing = write->is_last;
    sequence_advance(holder);
    if (write->is_last)
        holder->closed();
}

static void save(struct holder *holder)
{
    struct disk_write *write = &holder->write;
    write->replaces = holder->needs_snapshot;
    write->syncs = is_durable(holder);
    write->is_last = holder->closed != NULL;
    write->bytes = holder->unsaved;
    holder->unsaved = (struct buffer){0};
    if (write->replaces) {
        const struct state *state = holder_state(holder);
        write->bytes.size = 0;
        note_write_head(&(struct note){NOTE_SNAPSHOT, state->revision}, &write->bytes);
        size_t start = begin_bin(&write->bytes);
        state_save(state, &write->bytes);
        end_bin(&write->bytes, start);
        holder->snapshot_bytes = write->bytes.size;
        holder->log_bytes = 0;
        holder->needs_snapshot = false;
    }
    LIST_EACH (link, &holder->staged) {
        struct staged *staged = staged_of(link);
        note_write(&staged->note, &write->bytes);
        staged->stage = STAGE_SAVING;
        write->syncs |= staged->is_saved_first;
    }
    holder->is_writing = true;
    holder->disk->write(holder->disk, write);
}

static bool has_unsaved(const struct holder *holder)
{
    return holder->unsaved.size > 0 || holder->needs_snapshot;
}

static void save_lazily(struct reminder *reminder)
{
    struct holder *holder = CONTAINER_OF(reminder, struct holder, save_reminder);
    if (!holder->is_writing && has_unsaved(holder))
        save(holder);
}

/* ---- Sending out */

static void send_out(struct holder *holder, const struct note *note, bool is_saved)
{
    /* A log that has outgrown its snapshot gives way to a new one, so a slow disk costs little. */
    holder->log_bytes += note->bytes.size + NOTE_OVERHEAD_BYTES;
    if (holder->log_bytes > MAX_OF(holder->snapshot_bytes, LOG_BYTES_MIN)) {
        buffer_free(&holder->unsaved);
        holder->needs_snapshot = true;
    }
    if (!is_saved && !holder->needs_snapshot)
        note_write(note, &holder->unsaved);
    /* The author goes last, since it has to wait for all the others. */
    struct guest *author = NULL;
    EACH_GUEST (guest, holder) {
        if (guest->is_following && guest->channel.link && guest->lease == note->lease && !author)
            author = guest;
        else if (guest->is_following)
            guest_send(guest, note);
    }
    if (author)
        guest_send(author, note);
}

static bool may_go(const struct staged *staged)
{
    return staged->stage == STAGE_SAVED ||
           (staged->stage == STAGE_WAITING && !staged->is_saved_first);
}

void sequence_advance(struct holder *holder)
{
    if (holder->is_sequencing)
        return;
    holder->is_sequencing = true;
    while (!list_is_empty(&holder->staged) && may_go(staged_of(holder->staged.next))) {
        struct staged *staged = staged_of(list_shift(&holder->staged));
        send_out(holder, &staged->note, staged->stage == STAGE_SAVED);
        free(staged);
    }
    holder->is_sequencing = false;
    if (holder->is_writing)
        return;
    if (!list_is_empty(&holder->staged) || holder->closed)
        save(holder);
    else if (has_unsaved(holder) && !holder->save_reminder.due_ns)
        reminder_set(holder->host, &holder->save_reminder,
                     holder_now(holder) + (holder->is_failing ? SAVE_AGAIN_NS : SAVE_AFTER_NS));
}

/* All others were declared down. One may be alive, and the tree would then outlive this node. */
static bool has_only_copy(const struct holder *holder)
{
    bool one_may_live = false;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = holder_state(holder)->seats[id];
        /* A member whose lease has just ended is on its way out of the state. */
        if (seat && seat->lease && map_get(&holder->leases, seat->lease))
            return false;
        one_may_live |= seat && seat->incarnation && seat->lease != holder->own.lease;
    }
    return one_may_live;
}

void sequence_append(struct holder *holder, struct note note)
{
    struct command command = {.flags = COMMAND_SEATS};
    if (holder->closed || (note.kind == NOTE_COMMAND && !command_read(note.bytes, &command)))
        return;
    note.revision = ++holder->last_revision;
    bool is_tree = command.flags & COMMAND_TREE, durable = is_tree && is_durable(holder);
    bool is_saved_first =
        durable || command.flags & COMMAND_SEATS || (is_tree && has_only_copy(holder));
    struct staged *staged = must_alloc(sizeof *staged + note.bytes.size);
    *staged =
        (struct staged){.note = note, .is_saved_first = is_saved_first, .is_durable = durable};
    if (note.bytes.size > 0)
        staged->note.bytes.bytes = memcpy(staged + 1, note.bytes.bytes, note.bytes.size);
    list_append(&holder->staged, &staged->link);
    sequence_advance(holder);
}

void sequence_init(struct holder *holder)
{
    holder->needs_snapshot = true;
    holder->write.done = written;
    holder->save_reminder.ring = save_lazily;
    list_init(&holder->staged);
}

void sequence_free(struct holder *holder)
{
    for (struct list *link; (link = list_shift(&holder->staged));)
        free(staged_of(link));
    buffer_free(&holder->unsaved);
    buffer_free(&holder->write.bytes);
}
