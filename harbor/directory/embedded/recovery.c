/* A holder starts by finding the newest copy of the directory. Its file may lag or be lost, but
 * any one member has every write that was confirmed. So it takes no writes until one of these:
 * - a member has come back, and every other has too or is known to have ended;
 * - the time for survivors is over, and one has come or the file names none that may live;
 * - the leases of all members would have run out. */
#include "harbor/directory/embedded/holder.h"

#define SURVIVORS_NS (500 * NS_PER_MS)
#define POLL_NS (50 * NS_PER_MS)
/* More entries than an earlier holder can have sent to members that have not come back. */
#define REVISION_GAP (UINT64_C(1) << 24)

void recovery_take_copy(struct guest *guest, const struct note *note)
{
    struct holder *holder = guest->holder;
    if (!guest->owes_copy || !holder->is_recovering)
        return;
    struct error err;
    struct state *state = state_restore(note->revision, note->bytes, &err);
    guest->owes_copy = false;
    guest->revision = state ? state->revision : 0;
    if (!state) {
        directory_log(holder->host, LOG_LEVEL_WARNING, "a survivor's copy is of no use: %s",
                      err.text);
    } else if (state->revision > holder->state->revision) {
        state_free(holder->state);
        holder->state = state;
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
        if (guest->revision > (newest ? newest->revision : holder->state->revision))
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
    if (inquiry->has_ended && inquiry->holder->is_recovering)
        recovery_advance(inquiry->holder);
}

static bool has_ended(const struct holder *holder, uint32_t id)
{
    const struct seat *seat = holder->state->seats[id];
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
    const struct seat *seat = holder->state->seats[id];
    struct inquiry *inquiry = &holder->inquiries[id];
    if (inquiry->is_pending)
        return;
    *inquiry = (struct inquiry){holder, seat->incarnation, .is_pending = true};
    holder->host->probe(holder->host, seat->address, probed, inquiry);
}

static void finish(struct holder *holder, bool may_lack_writes)
{
    struct state *state = holder->state;
    uint64_t saved_revision = state->revision;
    state->revision = MAX_OF(state->revision + REVISION_GAP, first_revision(holder->host));
    holder->last_revision = state->revision;
    holder->is_recovering = false;
    if (may_lack_writes && !state->durable) {
        state->gap_from = saved_revision;
        state->gap_to = state->revision;
    }
    /* A follower may have renewed its own lease until this process began to listen. */
    for (uint32_t id = 0; id < DIRECTORY_NODES; id++) {
        if (!state_member(state, id))
            continue;
        if (has_ended(holder, id))
            state_expire(state, state->revision, state->seats[id]->lease, NULL);
        else
            lease_grant(holder, state->seats[id]->lease, holder->started_ns);
    }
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
        const struct seat *seat = state_member(holder->state, id);
        if (!seat || has_ended(holder, id))
            continue;
        if (has_come(holder, seat)) {
            come++;
            continue;
        }
        first_missing = missing++ ? first_missing : id;
        inquire(holder, id);
    }
    bool is_known = come > 0 || !holder->group;
    bool is_over = (is_known && missing == 0) ||
                   (waited_ns >= SURVIVORS_NS &&
                    (come > 0 || missing == 0 || waited_ns >= holder->host->timeout_ns));
    if (!fetch_newest(holder) && is_over) {
        finish(holder, come == 0 && missing > 0);
        return;
    }
    if (waited_ns >= SURVIVORS_NS && missing > 0 && !holder->has_said_waiting) {
        holder->has_said_waiting = true;
        directory_log(holder->host, LOG_LEVEL_INFO,
                      "waiting up to node_timeout for node %u at %s, which may have a newer copy "
                      "of the directory",
                      first_missing, holder->state->seats[first_missing]->address);
    }
    reminder_set(holder->host, &holder->reminder, now_ns + POLL_NS);
}
