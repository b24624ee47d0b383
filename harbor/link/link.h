/* The link between two nodes, as its owners see it: the mesh, the directory and cluster.
 *
 * A hub is one node's end of all its links. A group is the links of one purpose. A link stands for
 * one peer and outlives that peer's connections and restarts. From `up` to `down` it has a session,
 * in which nothing is lost, doubled or reordered, however often the connection breaks. Either side
 * may dial, and both may. Two nodes have one session in a group at most: a link that turns out to
 * lead to the same node as another shares that one's session, goes up and down with it, and is
 * not the link that `control`, `resolve` and `receive` are given.
 *
 * Functions run on the loop unless they say otherwise. So do all events, with no lock held, and an
 * event may call any function here. link_dial(), link_fail() and link_close() may run `down`
 * before they return. */
#ifndef HARBOR_LINK_LINK_H
#define HARBOR_LINK_LINK_H
#include "node/service/route.h"

#define LINK_HELLO_DATA_MAX 1024
#define LINK_CONTROL_MAX ((size_t)256 << 20)

struct link;
struct link_group;
struct link_hub;

/* What a node says about itself, once it has proved that it has the secret. */
struct link_hello {
    uint32_t node;        /* its harbor id, or 0 */
    uint64_t incarnation; /* differs in each of its lives */
    const char *data;     /* the owner's; terminated */
    size_t size;
    uint64_t timeout_ms; /* its `node_timeout` */
};

enum link_state {
    LINK_WAITING, /* messages wait for the first session, bounded in bytes */
    LINK_UP,      /* also while a broken connection is being replaced */
    LINK_DOWN,    /* calls fail at once, sends are counted, and an address is still redialled */
};

/* Why a dial failed. Another follows, or is under way already. */
enum link_refusal {
    LINK_NO_LISTENER, /* the host refused the connection, so no process has the port */
    LINK_NO_ANSWER,   /* in the time that an attempt has */
    LINK_UNREACHABLE, /* no such host, no route, or a connection that broke */
    LINK_STRANGER,    /* another secret, protocol version or purpose; the link logs it */
    LINK_REJECTED,    /* by the peer's `accept` or by our `approve`, whose words are the cause */
};

/* All are optional. `context` is the group's. */
struct link_events {
    /* A node that we have no session with has dialled. Returns its link, old or newly opened, or
     * NULL with `err` set, which the peer is told. A session that the link has goes down first. */
    struct link *(*accept)(void *context, const struct link_hello *peer, struct error *err);
    /* Our dial has reached a node that this link has no session with. Fails if it is the wrong
     * one. If it is this very node, the link fails it anyway. */
    int (*approve)(void *context, struct link *link, const struct link_hello *peer,
                   struct error *err);
    void (*up)(void *context, struct link *link, const struct link_hello *peer);
    /* The link was up or waiting. Its calls have been failed and its lost sends logged. */
    void (*down)(void *context, struct link *link, const char *cause);
    /* After each failed dial, and after the `down` that it may cause. */
    void (*refused)(void *context, struct link *link, enum link_refusal why, const char *cause);
    /* The bytes of one link_control(), good during the call. */
    void (*control)(void *context, struct link *link, const void *bytes, size_t size);
    /* The peer's revision has changed. Runs before anything sent after that is delivered. */
    void (*revision)(void *context, struct link *link, uint64_t revision);
    /* The local handle for a message addressed by name, or 0. The name is not terminated. Alone
     * among the events, this must not change a link. */
    uint32_t (*resolve)(void *context, struct link *link, const char *name, size_t size);
    /* Takes over a message or a reply, whose source and session are the peer's, and returns what
     * route_send() said. The link answers a call that is refused, and pauses the peer's senders
     * on SEND_CROWDED. The default is route_send(NULL, destination, message). */
    enum send_result (*receive)(void *context, struct link *link, uint32_t destination,
                                struct message *message);
    /* For the mesh alone, where calls can be redirected to a third node: its link, or NULL. */
    struct link *(*member)(void *context, uint32_t node);
};

/* Any thread. The hub on this node's loop. The first call loads the secret, or makes the default
 * one, so call it only when a link is needed. NULL, with `err` set, means that this failed.
 * That call also registers steps at stop, which flush every link and say goodbye on it. */
struct link_hub *link_node_hub(struct error *err);

/* `purpose` and `events` are constants. A group lasts as long as its hub. */
struct link_group *link_group_new(struct link_hub *hub, const char *purpose,
                                  const struct link_events *events, void *context);

/* What later hellos say. Copies `data`. */
void link_group_introduce(struct link_group *group, uint32_t node, const void *data, size_t size);

/* For `up`. Whether what later hellos say has changed since the one that the peer has. */
bool link_hello_is_outdated(const struct link *link);

/* Any thread. The directory revision that every record from now on carries. */
void link_group_set_revision(struct link_group *group, uint64_t revision);

/* Accepts the group's peers at "host:port" or "[v6]:port", and returns the port, which the system
 * picks for 0. A group may listen at several addresses. A host name is looked up in place. */
int link_listen(struct link_group *group, const char *address, struct error *err);

/* Any thread. A waiting link with no address, which waits for good and logs that after 5 s if it
 * holds messages. `label` is copied, and names the peer in errors and the log: "node 2". */
struct link *link_open(struct link_group *group, const char *label, void *user);

/* Any thread. */
void *link_user(const struct link *link);
enum link_state link_state(const struct link *link);

/* Sets the address to dial whenever there is no connection; its host is looked up each time. A
 * link that is not up waits `node_timeout` from now before it is down. One that is up keeps its
 * session. NULL stops the dialling and changes nothing else. */
void link_dial(struct link *link, const char *address);

/* As link_dial(), with another wait than `node_timeout`. */
void link_dial_within(struct link *link, const char *address, uint64_t wait_ns);

/* For news that the peer may be back. A link that is down, and has an address, dials now, and its
 * messages wait for that one attempt, 250 ms at most. No `down` follows if it fails. */
void link_retry(struct link *link);

/* Ends the session or the wait, and tells the peer. The link is down, and still redials. */
void link_fail(struct link *link, const char *cause);

/* Takes out the messages that wait, in order. `take` takes over each; a name is terminated. */
void link_take_waiting(struct link *link,
                       void (*take)(const struct address *to, struct message *message));

/* Fails the calls that are in flight in the link's session, which goes on. */
void link_abandon(struct link *link, const char *cause);

/* As link_fail(), but for good and with no further event; then releases the opener's reference.
 * What has been queued is written first, as far as the socket takes it at once. */
void link_close(struct link *link, const char *cause);

/* Any thread. A reference lets other threads use a link that the loop may close. */
void link_retain(struct link *link);
void link_release(struct link *link);

/* The peer of a link that is up, or NULL. */
const struct link_hello *link_peer(const struct link *link);

/* Any thread, also under the owner's lock. An outlet's `send`: `to` is a handle on the peer or,
 * if it has a name, that name, of at most 1024 bytes. Returns SEND_OK, SEND_CROWDED, SEND_FULL or
 * SEND_TOO_LARGE. A message with MESSAGE_CALL ends exactly once, with the peer's reply through
 * `receive` or with route_fail(). That runs inside this call when the link is down, and may come
 * back to the outlet behind the message's source. */
enum send_result link_send(struct link *link, struct service *sender, const struct address *to,
                           struct message *message);

/* Any thread. For an outlet that has passed a message with no sender on to a crowded mailbox. If
 * it came over a link just now, the peer's senders are paused for that receiver. */
void link_note_crowded(uint32_t receiver);

/* Any thread. An outlet's `forget`. `link` is where the call may still be waiting, or NULL. */
bool link_forget(struct link_group *group, struct link *link, uint32_t caller, int32_t session);

/* Any thread. Queues bytes for the peer's `control`, in order with other such bytes. False means
 * that the link is not up or that they are over LINK_CONTROL_MAX. */
bool link_control(struct link *link, const void *bytes, size_t size);
/* The same, but these may overtake large ones of link_control(). */
bool link_control_aside(struct link *link, const void *bytes, size_t size);

/* Totals are over all the link's sessions. */
struct link_stats {
    enum link_state state;
    bool connected;
    char address[64]; /* of the latest connection */
    uint64_t round_trip_ns;
    uint64_t backlog_bytes; /* waiting, queued or not yet acknowledged */
    uint64_t bytes_sent, bytes_received;
    uint64_t messages_sent, messages_received;
    uint64_t resets;      /* connections replaced within a session */
    uint64_t undelivered; /* sends that were dropped or never acknowledged */
};

/* Any thread. */
void link_read_stats(struct link *link, struct link_stats *stats);

#endif
