/* What the files of harbor/link share. Nothing outside this folder includes it but its tests.
 *
 * A link has two locks. `write_lock` makes one thread at a time the writer, who seals records and
 * hands them to the socket. `lock` is held briefly, for the queue, so that senders never wait for
 * a cipher or a system call. They are taken in that order, never for two links at once, and no
 * event or failure is reported under either. All that receives, dials or decides is on the loop.
 *
 * A session is named by a pair of epochs, one from each side. A link takes a new, higher epoch
 * when it is bound to an incarnation, and loses it when it goes down. So when two sides meet, they
 * can tell whether they still mean the same session, and which of two is the later. */
#ifndef HARBOR_LINK_STATE_H
#define HARBOR_LINK_STATE_H
#include "harbor/link/assembly.h"
#include "harbor/link/calls.h"
#include "harbor/link/host.h"
#include "harbor/link/noise.h"
#include "harbor/link/outbox.h"
#include "node/base/clock.h"
#include "node/sched/task.h"
#include "node/service/handle.h"

#define LINK_VERSION 2
#define NEVER UINT64_MAX
#define ANYONE UINT64_MAX
#define CAUSE_CAPACITY 400
#define PREAMBLE_BYTES 6
/* A Noise message follows its length. */
#define LENGTH_BYTES 2
/* No message of the handshake is larger. */
#define HANDSHAKE_MESSAGE_MAX 2048
/* The least that a peer gets for each of its answers in the handshake. */
#define HANDSHAKE_STEP_NS NS_PER_S
/* A sender is not held for longer by a link that makes no progress. */
#define STALL_NS NS_PER_S

/* Each kind has its own limit in the log, so that a flood of one does not hide another. */
enum stranger {
    STRANGER_GARBAGE,
    STRANGER_VERSION,
    STRANGER_SECRET,
    STRANGER_FORGERY,
    STRANGER_IDLE,
    STRANGER_KINDS
};

/* On the loop, but for `host` and `noted`. */
struct link_hub {
    struct link_host *host;
    struct inbox noted;         /* links that are new, need a tick, or have no reference left */
    struct list awake, dormant; /* all other links; a tick visits only the first kind */
    struct list groups;
    struct list guests; /* accepted connections in their handshake, oldest first */
    unsigned guest_count;
    uint64_t epochs;
    uint64_t next_tick_ns;
    uint64_t next_turn_ns;   /* for a dial that is likely to be in vain */
    uint64_t grace_until_ns; /* no peer counts as silent before this; 0 once it has passed */
    bool stopped;
    struct {
        uint64_t quiet_until_ns, unlogged;
    } strangers[STRANGER_KINDS];
};

struct link_group {
    /* Constant. */
    struct link_hub *hub;
    const char *purpose;
    const struct link_events *events;
    void *context;
    /* Any thread. */
    _Atomic uint64_t revision;
    _Atomic uint64_t era; /* counts the LOST frames */
    _Atomic uint32_t node;
    struct calls calls;
    /* On the loop. */
    struct list in_hub;
    struct buffer hello_data;
    unsigned introductions;
    struct map bound; /* links, by the incarnation of their peer */
};

enum phase {
    PHASE_CONNECTING,
    PHASE_PREAMBLE,
    PHASE_NOISE,
    PHASE_JOIN, /* the acceptor waits for JOIN, and the dialler for its ANSWER */
    PHASE_RECORDS,
};

/* On the loop, but for the writer's fields once it is a link's `connection`. */
struct link_connection {
    struct link_group *group;
    struct link *link; /* NULL for a guest */
    struct link_socket *socket;
    struct list in_queue; /* during its handshake: the hub's guests, or its link's attempts */
    enum phase phase;
    bool dialled;
    bool confirmed; /* the peer knows that this one serves the session */
    bool busy;      /* the hub is handling its bytes, and frees it after that if it is closed */
    bool closed;
    unsigned introductions; /* the group's, when its hello was written */
    uint64_t deadline_ns;
    struct noise_handshake handshake;
    struct noise_cipher receiving;
    struct buffer partial;
    char address[64];
    /* The writer's. */
    struct noise_cipher sending;
    bool blocked;
};

struct link {
    /* Constant. */
    struct link_group *group;
    struct link_host *host;
    char *label;
    void *user;

    _Atomic unsigned references;
    _Atomic enum link_state state; /* changed on the loop, under `lock` */
    _Atomic uint64_t messages_received;
    pthread_mutex_t write_lock, lock;
    struct task flush;

    /* Changed on the loop under `lock`, so the loop may read them without it. */
    struct link_connection *connection; /* changed under `write_lock` too */
    struct link *carrier;               /* whose session this link shares */
    uint64_t epoch;                     /* 0 unless bound; the carrier's, if it has one */
    uint64_t received;                  /* the number of the newest record */
    char *cause;                        /* why it is down */
    bool silent; /* the peer has missed a heartbeat, so its pauses do not count */

    /* Under `lock`. */
    struct outbox outbox;
    bool flush_queued, ack_wanted, heartbeat_wanted;
    bool is_noted;            /* in the hub's `noted`, which then holds a reference */
    unsigned unwritten_turns; /* calls and replies that the writer has not seen */
    size_t unwritten_bytes;
    int64_t messages_spent;      /* of those sent and received, on hasty writes */
    uint64_t acknowledged;       /* `received`, as the peer last heard it */
    size_t unacknowledged_bytes; /* received since then */
    uint64_t peer_stamp_us, peer_stamp_heard_ns;
    struct list waiting;
    struct map waiting_calls;
    size_t waiting_bytes;
    uint64_t waiting_since_ns; /* 0 while nothing has waited; NEVER once that is logged */
    struct valve valves[LANES];
    uint64_t holding_since_ns; /* or since the last progress; 0 when the valves are open */
    bool stalled;
    struct map pauses;       /* valves, by the key of their target */
    struct map full_targets; /* the keys of those that take no more */
    uint64_t outage_sends, outage_sends_logged;
    uint64_t replies_lost_to; /* an incarnation, ANYONE, or 0 */
    struct link_stats stats;

    /* On the loop. */
    struct inbox_item in_noted;
    struct list in_hub;
    struct list sharers, in_sharers;
    char *address;
    struct list attempts; /* its dials that are under way, oldest first */
    char *dial_failure;
    unsigned secret_index;
    struct link_hello peer; /* owns its data */
    uint64_t peer_epoch, generation, peer_revision;
    uint64_t lost_era;            /* of the peer's latest LOST frame */
    uint64_t awaited_incarnation; /* that calls were redirected to while the link was waiting */
    uint64_t heartbeat_ns;
    uint64_t heard_ns, dialled_ns;
    uint64_t heartbeat_at_ns, ack_at_ns, dial_at_ns, wait_until_ns;
    uint64_t turn_ns; /* that it has taken from the hub, or 0 */
    bool is_awake, was_rejected, retrying, closed;
    struct assembly assembly;
    struct map crowds; /* receivers here that the peer was told to spare, by its key for them */
    struct map full_receivers; /* those that it was told take no more */
    struct map onward;         /* targets that lead on to a crowded link */
};

static inline uint64_t hub_now(const struct link_hub *hub)
{
    return hub->host->now_ns(hub->host);
}

/* The next multiple of `interval_ns`, so that the timers of all links share their wake-ups. */
static inline uint64_t next_beat(uint64_t now_ns, uint64_t interval_ns)
{
    return (now_ns / interval_ns + 1) * interval_ns;
}

static inline bool link_is_up(const struct link *link)
{
    return atomic_load_explicit(&link->state, memory_order_relaxed) == LINK_UP;
}

static inline bool group_is_mesh(const struct link_group *group)
{
    return group->events->member != NULL;
}

/* hub.c */
void hub_schedule(struct link_hub *hub, uint64_t when_ns);
/* Has the link ticked at that time, if not before. */
void link_schedule(struct link *link, uint64_t when_ns);
/* Any thread, under `lock`. Has the link ticked soon. */
void link_wake(struct link *link);
/* Any thread. */
void hub_log(struct link_hub *hub, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
/* Copies a peer's words as one terminated line of text. */
void copy_cause(char cause[CAUSE_CAPACITY], struct slice words);

/* connection.c */
void connection_dial(struct link *link, const char *address);
void connection_close(struct link_connection *connection);
/* Closes it, and tells its link, if any, or else the log. */
void connection_refuse(struct link_connection *connection, enum stranger kind, const char *format,
                       ...) PRINTF_LIKE(3);
void connection_stop_waiting(struct link_connection *connection);
/* The writer. The text lies after LENGTH_BYTES, and has room for a tag. Returns the whole size. */
size_t connection_seal(struct link_connection *connection, uint8_t *record, size_t text_size);
/* The writer. */
void connection_write(struct link_connection *connection, const void *bytes, size_t size);
/* The writer. Seals and writes a short text, and frees it. */
void connection_send(struct link_connection *connection, struct buffer *text);
/* Closes the guests whose time is up, and returns when the next one's is. */
uint64_t connection_expire_guests(struct link_hub *hub, uint64_t now_ns);

/* handshake.c */
void handshake_open(struct link_connection *connection);
/* Looks at as much of the preamble as has come. */
void handshake_preamble(struct link_connection *connection, const uint8_t *bytes, size_t size);
void handshake_message(struct link_connection *connection, uint8_t *bytes, size_t size);

/* session.c */
void session_bind(struct link *link, const struct hello *peer);
void session_unbind(struct link *link);
/* Makes `connection` serve the session, which begins if it is new. */
void session_attach(struct link *link, struct link_connection *connection,
                    const struct standing *peer);
void session_detach(struct link *link);
void session_share(struct link *link, struct link *carrier);
/* Makes the link down, if it is not. `goodbye` is what to tell the peer, or NULL. */
void session_end(struct link *link, const char *cause, const char *goodbye);

/* dial.c */
/* Whether an attempt has come as far as `phase`. */
bool dial_has_reached(const struct link *link, enum phase phase);
/* `but` may be NULL. */
void dial_cancel_attempts(struct link *link, const struct link_connection *but);
/* Has the link dial, if it needs to, as soon as the last dial allows. */
void dial_soon(struct link *link);
/* Ends the attempts, with no fault of anyone's. */
void dial_later(struct link *link);
void dial_failed(struct link_connection *attempt, enum link_refusal why, const char *cause);
uint64_t dial_tick(struct link *link, uint64_t now_ns);

/* send.c */
/* Any thread, under `lock`, while the link has a session of its own. Takes over the message. */
void send_queue(struct link *link, const struct envelope *envelope, struct message *message);
/* Any thread. As link_send(), for a message that has been accepted and so has no limit. */
void send_accepted(struct link *link, const struct envelope *envelope, struct message *message);
/* While the link waits, the frame does so in the outbox. */
void send_frame(struct link *link, const struct frame *frame);

/* write.c */
void write_task(struct task *task);
/* Any thread, under `lock`. */
void write_later(struct link *link);
/* Any thread. Writes what is due, or leaves that to the task if another thread is the writer. */
void write_now(struct link *link);
void write_goodbye(struct link *link, const char *cause);

/* waiting.c */
/* Any thread, under `lock`. Takes over the message. */
void waiting_add(struct link *link, const struct envelope *envelope, struct message *message);
/* Under `lock`. Moves all that waits to the outbox. */
void waiting_release(struct link *link);
/* Moves the messages that wait in `from` to `to`, in order. */
void waiting_hand_over(struct link *from, struct link *to);
/* Once the link is down. Fails the calls, and returns the number of sends. */
uint64_t waiting_fail(struct link *link);
uint64_t waiting_tick(struct link *link, uint64_t now_ns);

/* receive.c */
void receive_record(struct link *link, const uint8_t *text, size_t size);
/* False means that the peer has acknowledged what was never sent. */
bool receive_acknowledgement(struct link *link, uint64_t sequence);
void receive_abandon(struct link *link);

/* pause.c */
/* Any thread, under `lock`, before the message is queued. True means that `sender` is held. */
bool pause_hold(struct link *link, struct service *sender, const struct envelope *envelope,
                size_t size);
/* Under `lock`. The valve that would hold a sender of such a message, or NULL. */
const struct valve *pause_find_valve(struct link *link, const struct envelope *envelope,
                                     size_t size);
/* Under `lock`, when the peer has acknowledged something. */
void pause_note_progress(struct link *link, uint64_t now_ns);
/* Under `lock`. Lets go of the senders that the link's own backlog holds. */
void pause_open_valves(struct link *link);
/* For PAUSE and RESUME. */
void pause_obey(struct link *link, const struct frame *frame);
void pause_report(struct link *link, const struct target *target, uint32_t receiver);
/* Forgets the pauses in both directions. */
void pause_clear(struct link *link);
uint64_t pause_tick(struct link *link, uint64_t now_ns);

/* limit.c */
/* Any thread, under `lock`. Whether a send must be refused. */
bool limit_is_reached(const struct link *link, const struct target *to);
/* For FULL and ROOM. */
void limit_obey(struct link *link, const struct frame *frame);
/* After a delivery to a crowded receiver. */
void limit_check(struct link *link, const struct target *target, uint32_t receiver);
void limit_clear(struct link *link);
uint64_t limit_tick(struct link *link, uint64_t now_ns);

/* onward.c */
/* The message that this thread is delivering, or no link. */
extern _Thread_local struct delivery {
    struct link *link;
    const struct target *to;
} onward_delivery;
/* Any thread, under the `lock` of `next`, for a request that has come over a link. */
void onward_check(struct link *next, const struct envelope *envelope, size_t size);
void onward_clear(struct link *link);
uint64_t onward_tick(struct link *link, uint64_t now_ns);

/* failure.c */
/* Any thread. */
void failure_end_call(struct link *link, const char *cause, const struct failed_call *call);
/* Any thread. Counts sends that were lost, and logs the first of an outage. */
void failure_count_sends(struct link *link, uint64_t sends);
void failure_end_calls(struct link *link, uint64_t batches_taken);
/* Before a session is up. */
void failure_settle_redirects(struct link *link);
void failure_hear_of_loss(struct link *link);
void failure_end_outage(struct link *link);
/* Tells each call's origin that the peer has it or, unless `arrived`, may not. Frees them. */
void failure_report_relays(struct link *link, struct relay *relays, bool arrived);
void failure_follow_move(struct link *link, struct move move);

#endif
