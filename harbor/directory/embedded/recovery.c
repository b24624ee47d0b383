/* A holder starts by finding the newest copy of the directory. Its file may lag or be lost, but
 * any one member has every write that was confirmed. So it takes no writes until one of these:
 * - a member has come back, and every other has too or is known to have ended;
 * - the time for survivors is over, and one has come or the file names none that may live;
 * - the leases of all members have run out. Only this will do for a file that was behind. */
#include "harbor/directory/embedded/holder.h"

#define SURVIVORS_NS (500 * NS_PER_MS)
#define POLL_NS (50 * NS_PER_MS)
/* More entries than an earlier holder can have sent to members that have not come back. */
#define REVISION_GAP (UINT64_C(1) << 24)
#define UNSAVED_HANDLES (1U << 19)

static void adopt(struct holder *holder, struct state *state)
{
    state_free(holder->recovered);
    holder->recovered = state;
}

int recovery_load(struct holder *holder, struct slice saved, struct error *err)
{
    struct reader in = slice_reader(saved);
    struct note note;
    for (bool is_first = true; reader_left(&in) > 0; is_first = false) {
        if (!note_read(&in, &note) || note.kind < NOTE_SNAPSHOT || note.kind > NOTE_EXPIRED ||
            is_first != (note.kind == NOTE_SNAPSHOT) ||
            note.revision <= holder->recovered->revision)
            return fail(err, "its log is corrupt");
        if (note.kind == NOTE_COMMAND) {
            state_apply(holder->recovered, note.revision, note.lease, note.bytes, NULL);
        } else if (note.kind == NOTE_EXPIRED) {
            state_expire(holder->recovered, note.revision, note.lease, NULL);
        } else {
            struct state *state = state_restore(note.revision, note.bytes, err);
            if (!state)
                return -1;
            adopt(holder, state);
        }
    }
    return 0;
}

void recovery_take_copy(struct guest *guest, const struct note *note)
{
    struct holder *holder = guest->holder;
    if (!guest->owes_copy || !holder->recovered)
        return;
    struct error err;
    struct state *state = state_restore(note->revision, note->bytes, &err);
    guest->owes_copy = false;
    guest->revision = state ? state->revision : 0;
    if (!state) {
        directory_log(holder->host, LOG_LEVEL_WARNING, "a survivor's copy is of no use: %s",
                      err.text);
    } else if (state->revision > holder->recovered->revision) {
        adopt(holder, state);
    } else {
        state_free(state);
    }
    recovery_advance(holder);
}

/* Returns whether a newer copy is on its way. */
static bool fetch_newest(struct holder *holder)
{
    struct guest *newest = NULL;
    EACH_GUEST (guest, holder) {
        if (guest->owes_copy)
            return true;
        if (guest->revision > (newest ? newest->revision : holder->recovered->revision))
            newest = guest;
    }
    if (!newest)
        return false;
    newest->owes_copy = true;
    guest_send(newest, &(struct note){NOTE_SEND_COPY});
    return true;
}

static void probed(void *context, bool answered, uint64_t incarnation)
{
    struct inquiry *inquiry = context;
    inquiry->is_pending = false;
    inquiry->has_ended = answered && incarnation != inquiry->incarnation;
    if (inquiry->has_ended && inquiry->holder->recovered)
        recovery_advance(inquiry->holder);
}

static bool has_ended(const struct holder *holder, uint32_t id)
{
    const struct seat *seat = holder->recovered->seats[id];
    const struct inquiry *inquiry = &holder->inquiries[id];
    /* A lone node has no address, and its file has one user at a time. */
    return !holder->group || !seat->address[0] || strcmp(seat->address, holder->address) == 0 ||
           (inquiry->incarnation == seat->incarnation && inquiry->has_ended);
}

static bool has_come(struct holder *holder, const struct seat *seat)
{
    EACH_GUEST (guest, holder) {
        if (guest->lease == seat->lease)
            return true;
    }
    return false;
}

static void inquire(struct holder *holder, uint32_t id)
{
    const struct seat *seat = holder->recovered->seats[id];
    struct inquiry *inquiry = &holder->inquiries[id];
    if (inquiry->is_pending)
        return;
    *inquiry = (struct inquiry){holder, seat->incarnation, .is_pending = true};
    holder->host->probe(holder->host, seat->address, probed, inquiry);
}

/* The nodes may have had lives that the file does not know of. As with no file at all, chance keeps
 * their handles apart from those. */
static void skip_unsaved_handles(struct holder *holder)
{
    uint32_t count = UNSAVED_HANDLES + (uint32_t)(holder->host->incarnation % UNSAVED_HANDLES);
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        struct seat *seat = holder->recovered->seats[id];
        if (seat)
            seat->handle_mark = handle_counter_after(seat->handle_mark, count);
    }
}

/* `all_have_lapsed`: no member that has not come can still believe that it is one. */
static void finish(struct holder *holder, bool all_have_lapsed, bool may_lack_writes)
{
    struct state *state = holder->recovered;
    holder->last_revision = MAX_OF(state->revision + REVISION_GAP, first_revision(holder->host));
    if (may_lack_writes && !state->durable)
        state_leave_gap(state, holder->last_revision);
    state->revision = holder->last_revision;
    /* A follower may have renewed its own lease until this process began to listen. */
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = state_member(state, id);
        if (!seat)
            continue;
        if (has_ended(holder, id) || (all_have_lapsed && !has_come(holder, seat)))
            state_expire(state, state->revision, seat->lease, NULL);
        else
            lease_grant(holder, seat->lease, holder->started_ns);
    }
    holder->recovered = NULL;
    guest_send_copy(&holder->own, state);
    state_free(state);
    EACH_GUEST (guest, holder) {
        if (guest->has_greeted)
            guest_admit(guest);
    }
}

void recovery_advance(struct holder *holder)
{
    if (holder->closed)
        return;
    uint64_t now_ns = holder_now(holder), waited_ns = now_ns - holder->started_ns;
    uint32_t come = 0, missing = 0, first_missing = 0;
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        const struct seat *seat = state_member(holder->recovered, id);
        if (!seat || has_ended(holder, id))
            continue;
        if (has_come(holder, seat)) {
            come++;
            continue;
        }
        first_missing = missing++ ? first_missing : id;
        inquire(holder, id);
    }
    bool was_behind = holder->group && holder->disk->was_behind;
    bool all_have_lapsed = waited_ns >= holder->host->timeout_ns + LEASE_MARGIN_NS;
    bool has_heard_enough = waited_ns >= SURVIVORS_NS
                                ? come > 0 || missing == 0
                                : (come > 0 || !holder->group) && missing == 0;
    if (!fetch_newest(holder) && (all_have_lapsed || (has_heard_enough && !was_behind))) {
        if (was_behind)
            skip_unsaved_handles(holder);
        finish(holder, all_have_lapsed, was_behind || (come == 0 && missing > 0));
        return;
    }
    if (!holder->has_said_waiting && was_behind) {
        holder->has_said_waiting = true;
        directory_log(holder->host, LOG_LEVEL_INFO,
                      "waiting node_timeout for the members, since the directory's file is not "
                      "marked as complete and may lack some");
    } else if (!holder->has_said_waiting && waited_ns >= SURVIVORS_NS && missing > 0) {
        holder->has_said_waiting = true;
        directory_log(holder->host, LOG_LEVEL_INFO,
                      "waiting up to node_timeout for node %u at %s, which may have a newer copy "
                      "of the directory",
                      first_missing, holder->recovered->seats[first_missing]->address);
    }
    reminder_set(holder->host, &holder->reminder, now_ns + POLL_NS);
}
