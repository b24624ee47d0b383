/* The embedded store on a node that does not hold it. */
#include "harbor/directory/embedded/holder.h"

struct follower {
    struct store store;
    struct store_user *user;
    struct directory_host *host;
    const char *master;
    struct channel channel;
    struct reminder reminder;
    bool is_welcome;
    uint64_t lease, lease_until_ns;
    uint64_t term_ns; /* of a lease: the shorter `node_timeout`, this node's or the holder's */
    uint64_t last_attempt_ns; /* the dials under way began after this */
    void (*closed)(void);
};

void note_apply(struct store_user *user, const struct note *note)
{
    struct error err;
    switch (note->kind) {
    case NOTE_SNAPSHOT:
        if (user->restore(user, note->revision, note->bytes.bytes, note->bytes.size, &err) != 0)
            user->failed(user, err.text);
        break;
    case NOTE_COMMAND:
        user->deliver(user, note->revision, note->lease, note->bytes.bytes, note->bytes.size);
        break;
    case NOTE_EXPIRED:
        user->expired(user, note->revision, note->lease);
        break;
    case NOTE_WELCOME:
        user->ready(user, note->lease);
        break;
    case NOTE_REFUSED:
        fail(&err, "%.*s", (int)MIN_OF(note->bytes.size, sizeof err.text), note->bytes.bytes);
        user->refused(user, err.text);
        break;
    default:
        break;
    }
}

static uint64_t now_of(struct follower *follower)
{
    return follower->host->now_ns(follower->host);
}

/* Counted from before the holder heard of it, so it ends here first. */
static void renew(struct follower *follower, uint64_t from_ns)
{
    follower->lease_until_ns = MAX_OF(follower->lease_until_ns, from_ns + follower->term_ns);
    follower->user->renewed(follower->user, follower->lease_until_ns);
}

static void ping(struct reminder *reminder)
{
    struct follower *follower = CONTAINER_OF(reminder, struct follower, reminder);
    if (!follower->is_welcome)
        return;
    uint64_t now_ns = now_of(follower);
    channel_send(&follower->channel, &(struct note){NOTE_PING, now_ns, follower->lease});
    reminder_set(follower->host, reminder, now_ns + follower->term_ns / PINGS_PER_LEASE);
}

static void handle(struct channel *channel, const struct note *note)
{
    struct follower *follower = CONTAINER_OF(channel, struct follower, channel);
    if (follower->closed)
        return;
    if (note->kind == NOTE_PING && note->lease == follower->lease) {
        renew(follower, note->revision);
    } else if (note->kind == NOTE_SEND_COPY) {
        struct buffer copy = {0};
        uint64_t revision = follower->user->save(follower->user, &copy);
        channel_send(channel, &(struct note){NOTE_SNAPSHOT, revision, 0, slice_of_buffer(&copy)});
        buffer_free(&copy);
    } else if (note->kind == NOTE_WELCOME) {
        if (note->lease != follower->lease)
            follower->lease_until_ns = 0;
        follower->lease = note->lease;
        follower->store.first_reader = note->revision;
        follower->is_welcome = true;
        ping(&follower->reminder);
    }
    note_apply(follower->user, note);
}

static void control(void *context, struct link *link, const void *bytes, size_t size)
{
    channel_receive(&((struct follower *)context)->channel, bytes, size, handle);
}

static void report_away(struct follower *follower, const char *what, const char *detail)
{
    struct error text;
    fail(&text, "the master at %s %s%s", follower->master, what, detail);
    follower->is_welcome = false;
    if (!follower->closed)
        follower->user->away(follower->user, text.text);
}

/* A holder that comes back with a shorter term grants no more than that to the lease in hand. */
static void agree_on_term(struct follower *follower, uint64_t holder_timeout_ms)
{
    uint64_t term_ms = MIN_OF(follower->host->timeout_ns / NS_PER_MS, holder_timeout_ms);
    uint64_t term_ns = MAX_OF(term_ms, 1) * NS_PER_MS;
    if (term_ns < follower->term_ns && follower->lease_until_ns) {
        follower->lease_until_ns -= MIN_OF(follower->lease_until_ns, follower->term_ns - term_ns);
        follower->user->renewed(follower->user, follower->lease_until_ns);
    }
    follower->term_ns = term_ns;
    follower->store.silence_ns = holder_timeout_ms * NS_PER_MS;
}

static void up(void *context, struct link *link, const struct link_hello *peer)
{
    struct follower *follower = context;
    uint64_t revision = follower->user->save(follower->user, NULL);
    buffer_free(&follower->channel.parts);
    if (follower->closed)
        return;
    channel_send(&follower->channel, &(struct note){NOTE_HELLO, revision, follower->lease});
    if (follower->lease)
        report_away(follower, "is starting", "");
    agree_on_term(follower, peer->timeout_ms);
}

static void down(void *context, struct link *link, const char *cause)
{
    struct follower *follower = context;
    if (follower->lease)
        report_away(follower, "is down: ", cause);
}

/* With no holder nobody can write, and the next one grants every member a whole lease. That does
 * not help a node whose lease has lapsed, since it may have been removed before. */
static void refused(void *context, struct link *link, enum link_refusal why, const char *cause)
{
    struct follower *follower = context;
    if (link_state(link) == LINK_UP || follower->closed)
        return;
    if (why == LINK_NO_LISTENER && now_of(follower) < follower->lease_until_ns)
        renew(follower, follower->last_attempt_ns);
    /* Any other failure ends all dials. */
    if (why != LINK_NO_ANSWER)
        follower->last_attempt_ns = now_of(follower);
    if (why == LINK_NO_LISTENER)
        report_away(follower, "refuses connections", "");
    else
        report_away(follower, "is out of reach: ", cause);
}

static void submit(struct store *store, const void *bytes, size_t size)
{
    struct follower *follower = CONTAINER_OF(store, struct follower, store);
    channel_send(&follower->channel,
                 &(struct note){NOTE_COMMAND, 0, follower->lease, {bytes, size}});
}

/* The hub flushes its links before the process exits. */
static void close_store(struct store *store, void (*closed)(void))
{
    struct follower *follower = CONTAINER_OF(store, struct follower, store);
    channel_send(&follower->channel, &(struct note){NOTE_GOODBYE, 0, follower->lease});
    follower->is_welcome = false;
    follower->closed = closed;
    closed();
}

struct store *follower_open(struct directory *directory, struct link_hub *hub, const char *master)
{
    static const struct link_events events = {
        .up = up, .down = down, .refused = refused, .control = control};
    struct follower *follower = must_alloc(sizeof *follower);
    *follower = (struct follower){
        .store = {.submit = submit, .close = close_store, .allows_borrowing = true},
        .user = &directory->user,
        .host = directory->host,
        .master = master,
        .reminder.ring = ping,
    };
    struct link_group *group = link_group_new(hub, CHANNEL_PURPOSE, &events, follower);
    follower->channel.link = link_open(group, "the master", NULL);
    link_dial(follower->channel.link, master);
    return &follower->store;
}

void follower_free(struct store *store)
{
    struct follower *follower = CONTAINER_OF(store, struct follower, store);
    buffer_free(&follower->channel.parts);
    free(follower);
}
