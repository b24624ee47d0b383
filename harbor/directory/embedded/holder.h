/* The holder's parts: holder.c has guests and leases, sequence.c the log and its file, and
 * recovery.c the start. */
#ifndef HARBOR_DIRECTORY_EMBEDDED_HOLDER_H
#define HARBOR_DIRECTORY_EMBEDDED_HOLDER_H
#include "harbor/directory/embedded/channel.h"
#include "harbor/directory/embedded/embedded.h"
#include "harbor/directory/state.h"

#define PINGS_PER_LEASE 5
/* For clocks that run at different rates. */
#define LEASE_MARGIN_NS (20 * NS_PER_MS)

/* A node that is linked to the holder, or the holder's own. */
struct guest {
    struct channel channel; /* with no link for the holder's own */
    struct holder *holder;
    struct list link;
    bool has_greeted;
    bool is_following; /* it gets every entry of the log */
    bool owes_copy;
    uint64_t revision; /* of its copy, when it greeted */
    uint64_t lease;
};

struct lease {
    uint64_t id;
    uint64_t until_ns;
};

/* What recovery knows about the member that the file lists under an id. */
struct inquiry {
    struct holder *holder;
    uint64_t incarnation;
    bool is_pending, has_ended;
};

struct holder {
    struct store store;
    struct directory *directory;
    struct directory_host *host;
    char address[DIRECTORY_ADDRESS_MAX + 1];
    struct link_group *group; /* NULL for a lone node */
    struct reminder reminder;
    uint64_t tick_due_ns;
    struct guest own;
    struct list guests;
    struct map leases;
    void (*closed)(void);

    /* sequence.c */
    uint64_t last_revision;
    struct list staged;
    bool is_sequencing, durable;
    struct disk *disk;
    struct disk_write write;
    struct buffer unsaved; /* sent out, and not yet given to the disk */
    size_t snapshot_bytes, log_bytes;
    bool is_writing, needs_snapshot, is_failing;
    struct reminder save_reminder;

    /* recovery.c */
    struct state *recovered; /* the newest copy so far; NULL once the directory has it */
    bool has_said_waiting;
    uint64_t started_ns;
    struct inquiry inquiries[DIRECTORY_NODES];
};

static inline uint64_t holder_now(struct holder *holder)
{
    return holder->host->now_ns(holder->host);
}

/* With all that has been sent out. */
static inline const struct state *holder_state(const struct holder *holder)
{
    return holder->recovered ? holder->recovered : holder->directory->state;
}

#define EACH_GUEST(each, holder)                                                                   \
    for (struct guest *each = CONTAINER_OF((holder)->guests.next, struct guest, link);             \
         &each->link != &(holder)->guests;                                                         \
         each = CONTAINER_OF(each->link.next, struct guest, link))

/* follower.c. Gives the user a frame of the holder's. */
void note_apply(struct store_user *user, const struct note *note);

/* holder.c */
void guest_send(struct guest *guest, const struct note *note);
void guest_send_copy(struct guest *guest, const struct state *state);
void guest_admit(struct guest *guest);
void lease_grant(struct holder *holder, uint64_t id, uint64_t from_ns);
void lease_end(struct holder *holder, uint64_t id);

/* sequence.c */
void sequence_init(struct holder *holder);
/* Appends NOTE_COMMAND or NOTE_EXPIRED to the log, under the next revision. */
void sequence_append(struct holder *holder, struct note note);
/* Sends out and saves what it can. */
void sequence_advance(struct holder *holder);
void sequence_free(struct holder *holder);

/* recovery.c */
int recovery_load(struct holder *holder, struct slice saved, struct error *err);
void recovery_advance(struct holder *holder);
void recovery_take_copy(struct guest *guest, const struct note *note);

#endif
