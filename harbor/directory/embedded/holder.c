/* The node that holds the embedded store: who is linked to it, and whose lease runs. */
#include "harbor/directory/embedded/holder.h"

#include <stdio.h>

void guest_send(struct guest *guest, const struct note *note)
{
    if (guest->channel.link)
        channel_send(&guest->channel, note);
    else
        note_apply(&guest->holder->directory->user, note);
}

/* ---- Leases */

void lease_grant(struct holder *holder, uint64_t id, uint64_t from_ns)
{
    struct lease *lease = map_get(&holder->leases, id);
    if (!lease) {
        lease = must_zalloc(sizeof *lease);
        map_put(&holder->leases, lease->id = id, lease);
    }
    lease->until_ns = MAX_OF(lease->until_ns, from_ns + holder->host->timeout_ns + LEASE_MARGIN_NS);
    if (!holder->tick_due_ns) {
        holder->tick_due_ns = holder_now(holder);
        reminder_set(holder->host, &holder->reminder, holder->tick_due_ns);
    }
}

void lease_end(struct holder *holder, uint64_t id)
{
    struct lease *lease = map_remove(&holder->leases, id);
    if (!lease)
        return;
    free(lease);
    sequence_append(holder, (struct note){NOTE_EXPIRED, .lease = id});
}

static void declare_down(struct holder *holder, uint64_t lease, const char *cause)
{
    int id = state_find_lease(holder_state(holder), lease);
    if (id >= 0)
        directory_log(holder->host, LOG_LEVEL_WARNING, "node %d at %s is declared down: %s", id,
                      holder_state(holder)->seats[id]->address, cause);
    lease_end(holder, lease);
}

static struct lease *first_to_end(struct holder *holder)
{
    struct lease *first = NULL;
    MAP_EACH (entry, &holder->leases) {
        struct lease *lease = entry->value;
        if (!first || lease->until_ns < first->until_ns)
            first = lease;
    }
    return first;
}

static void tick(struct reminder *reminder)
{
    struct holder *holder = CONTAINER_OF(reminder, struct holder, reminder);
    if (holder->recovered) {
        recovery_advance(holder);
        return;
    }
    /* A holder that was stopped for a while has not been listening, and must blame nobody. */
    uint64_t now_ns = holder_now(holder), period_ns = holder->host->timeout_ns / PINGS_PER_LEASE;
    if (holder->tick_due_ns && now_ns > holder->tick_due_ns + period_ns)
        MAP_EACH (entry, &holder->leases)
            lease_grant(holder, entry->id, now_ns);

    struct lease *first;
    while ((first = first_to_end(holder)) && first->until_ns <= now_ns)
        declare_down(holder, first->id, "it has been silent for node_timeout");
    holder->tick_due_ns = first ? MIN_OF(first->until_ns, now_ns + period_ns) : 0;
    if (first)
        reminder_set(holder->host, reminder, holder->tick_due_ns);
}

/* One refused link could be a firewall's doing, but not if the node's other link is gone too. */
static void suspect(struct store *store, uint64_t lease)
{
    struct holder *holder = CONTAINER_OF(store, struct holder, store);
    EACH_GUEST (guest, holder) {
        struct link_stats stats = {.connected = true};
        if (guest->lease == lease && guest->channel.link)
            link_read_stats(guest->channel.link, &stats);
        if (guest->lease == lease && stats.connected)
            return;
    }
    if (map_get(&holder->leases, lease))
        declare_down(holder, lease, "its process is gone");
}

/* ---- Guests */

/* The holder's own lease cannot end while there is anyone to end it. */
static void welcome(struct guest *guest)
{
    struct holder *holder = guest->holder;
    struct store_user *user = &holder->directory->user;
    if (!map_get(&holder->leases, guest->lease))
        guest->lease = ++holder->last_revision;
    if (guest->channel.link)
        lease_grant(holder, guest->lease, holder_now(holder));
    holder->store.first_reader = holder->own.lease;
    guest_send(guest, &(struct note){NOTE_WELCOME, holder->own.lease, guest->lease});
    if (!guest->channel.link)
        user->renewed(user, UINT64_MAX);
}

void guest_send_copy(struct guest *guest, const struct state *state)
{
    struct buffer copy = {0};
    state_save(state, &copy);
    guest->revision = state->revision;
    guest_send(guest, &(struct note){NOTE_SNAPSHOT, guest->revision, 0, slice_of_buffer(&copy)});
    buffer_free(&copy);
}

void guest_admit(struct guest *guest)
{
    const struct state *state = holder_state(guest->holder);
    if (guest->revision != state->revision)
        guest_send_copy(guest, state);
    guest->is_following = true;
    welcome(guest);
}

static void handle(struct channel *channel, const struct note *note)
{
    struct guest *guest = CONTAINER_OF(channel, struct guest, channel);
    struct holder *holder = guest->holder;
    if (holder->closed)
        return;
    if (note->kind == NOTE_HELLO && !guest->has_greeted) {
        guest->has_greeted = true;
        guest->revision = note->revision;
        guest->lease = note->lease;
        if (holder->recovered)
            recovery_advance(holder);
        else
            guest_admit(guest);
    } else if (note->kind == NOTE_SNAPSHOT) {
        recovery_take_copy(guest, note);
    } else if (!guest->is_following || note->lease != guest->lease) {
        return;
    } else if (note->kind == NOTE_GOODBYE) {
        guest->is_following = false;
        lease_end(holder, guest->lease);
    } else if (!map_get(&holder->leases, guest->lease)) {
        welcome(guest);
    } else if (note->kind == NOTE_PING) {
        lease_grant(holder, guest->lease, holder_now(holder));
        channel_send(channel, note);
    } else if (note->kind == NOTE_COMMAND) {
        sequence_append(holder, *note);
    }
}

static void control(void *context, struct link *link, const void *bytes, size_t size)
{
    channel_receive(&((struct guest *)link_user(link))->channel, bytes, size, handle);
}

static struct link *accept_guest(void *context, const struct link_hello *peer, struct error *err)
{
    struct holder *holder = context;
    struct guest *guest = must_zalloc(sizeof *guest);
    guest->holder = holder;
    list_append(&holder->guests, &guest->link);
    return guest->channel.link = link_open(holder->group, "a node of the mesh", guest);
}

static void free_guest(struct guest *guest)
{
    list_remove(&guest->link);
    buffer_free(&guest->channel.parts);
    free(guest);
}

static void down(void *context, struct link *link, const char *cause)
{
    free_guest(link_user(link));
    link_close(link, cause);
}

/* ---- The store of the holder's own node */

static void submit(struct store *store, const void *bytes, size_t size)
{
    struct holder *holder = CONTAINER_OF(store, struct holder, store);
    sequence_append(holder, (struct note){NOTE_COMMAND, 0, holder->own.lease, {bytes, size}});
}

static void close_store(struct store *store, void (*closed)(void))
{
    struct holder *holder = CONTAINER_OF(store, struct holder, store);
    holder->closed = closed;
    if (holder->recovered)
        closed();
    else
        sequence_advance(holder);
}

struct store *holder_open(struct directory *directory, const struct holder_settings *settings,
                          struct error *err)
{
    static const struct link_events events = {
        .accept = accept_guest, .down = down, .control = control};
    struct holder *holder = must_zalloc(sizeof *holder);
    holder->store = (struct store){.submit = submit, .close = close_store, .suspect = suspect};
    holder->directory = directory;
    holder->host = directory->host;
    snprintf(holder->address, sizeof holder->address, "%s", settings->address);
    holder->reminder.ring = tick;
    holder->durable = settings->durable;
    holder->disk = settings->disk;
    holder->recovered = state_new();
    /* It stays first, so a node that has an entry knows that this one has it too. */
    holder->own = (struct guest){.holder = holder, .has_greeted = true};
    list_init(&holder->guests);
    list_append(&holder->guests, &holder->own.link);
    sequence_init(holder);

    struct error cause;
    int status = 0;
    if (recovery_load(holder, settings->saved, &cause) != 0) {
        status =
            fail(err, "cannot use %s: %s; it is left as it is", settings->file_name, cause.text);
    } else if (settings->hub) {
        holder->group = link_group_new(settings->hub, CHANNEL_PURPOSE, &events, holder);
        if (link_listen(holder->group, settings->standalone, &cause) < 0)
            status = fail(err, "standalone: %s", cause.text);
    }
    if (status != 0) {
        holder_free(&holder->store);
        return NULL;
    }
    holder->started_ns = holder_now(holder);
    reminder_set(holder->host, &holder->reminder, holder->started_ns);
    return &holder->store;
}

void holder_free(struct store *store)
{
    struct holder *holder = CONTAINER_OF(store, struct holder, store);
    list_remove(&holder->own.link);
    LIST_EACH (link, &holder->guests)
        free_guest(CONTAINER_OF(link, struct guest, link));
    MAP_EACH (lease, &holder->leases)
        free(lease->value);
    map_free(&holder->leases);
    sequence_free(holder);
    if (holder->recovered)
        state_free(holder->recovered);
    free(holder);
}
